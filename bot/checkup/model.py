"""Whether the model can be reached, has a price, and fits the budgets."""

from collections.abc import Generator, Iterator

from bot.agent import Model, ModelFault, ModelSetupError, Price, PriceTable
from bot.agent.providers import model_id
from bot.checkup.live import check_live
from bot.checkup.notes import Note
from bot.review.planning.costs import carries_one_call, smallest_call_usd
from bot.review.reviewer import connect_model
from bot.settings import Settings, variable_of

MODEL_SETTINGS = {
    "ANTHROPIC_BASE_URL",
    "CHECKREIN_CA_BUNDLE",
    "CHECKREIN_MODEL",
    "CHECKREIN_PRICES",
    "CHECKREIN_PROVIDER",
}
_DOCS = "docs/providers.md shows each provider's settings, the proxy and the CA bundle."
_SHARED_BUDGETS = ("max_pr_budget_usd", "max_daily_budget_usd", "max_repo_daily_budget_usd", "max_monthly_budget_usd")


def check_model(settings: Settings, live: bool) -> Iterator[Note]:
    try:
        prices = PriceTable.load(settings.prices)
        price = prices.price_of(model_id(settings.provider, settings.model))
    except ModelSetupError as error:
        yield Note("problem", str(error), "docs/providers.md shows the format of a price file.")
        # The credentials can still be tried, with a model that has a price.
        yield from _check_access(settings.model_copy(update={"prices": None, "model": _default_model()}))
        yield from [Note("skipped", "No live review without a price.")] * live
        return
    model = yield from _check_access(settings, live)
    price = model.price if model else price  # only a connected one knows its region's premium
    yield Note(
        "ok",
        f"A million tokens cost ${price.input * price.premium:g} in and ${price.output * price.premium:g} out"
        + (", with CHECKREIN_PRICES." if settings.prices else f", at the prices of {prices.date}."),
    )
    yield from _check_budgets(settings, price)
    if live:
        yield check_live(settings, model) if model else Note("skipped", "No live review without the model.")


def _default_model() -> str:
    return str(Settings.model_fields["model"].default)


def _check_access(settings: Settings, live: bool = False) -> Generator[Note, None, Model | None]:
    model = None
    try:
        model = connect_model(settings)
        is_confirmed = model.check()
    except (ModelSetupError, ModelFault) as error:
        if model and settings.anthropic_base_url and live:
            yield Note("warning", f"The free check failed: {error}", "None is needed if the live review works.")
            return model
        gateway = " If a gateway serves only /v1/messages, `--live` can tell." * bool(settings.anthropic_base_url)
        yield Note("problem", f"The model cannot be used: {error}", _remedy(error) + gateway)
        return None
    route = "ANTHROPIC_BASE_URL" if settings.anthropic_base_url and settings.provider == "anthropic" else None
    if is_confirmed:
        yield Note("ok", f"The credentials are accepted for {model.id}, through {route or settings.provider}.")
    else:
        hint = " ANTHROPIC_BASE_URL must not end in /v1." * bool(route)
        yield Note(
            "warning",
            f"{route or settings.provider} answers, but offers no free way to try the credentials and {model.id}.",
            f"Run `checkrein doctor --live`.{hint}",
        )
    return model


def _remedy(error: Exception) -> str:
    if "TLS certificate" in str(error):
        return f"If a proxy inspects TLS, give its CA's certificate as a PEM file. {_DOCS}"
    if isinstance(error, ModelFault) and error.is_transient:
        return "Try again. If it lasts, check the network, HTTPS_PROXY and the provider's URL."
    if "ANTHROPIC_API_KEY" in str(error):
        return f"Set ANTHROPIC_API_KEY to a valid key from the Claude Console. {_DOCS}"
    return f"Correct that setting. {_DOCS}"


def _check_budgets(settings: Settings, price: Price) -> Iterator[Note]:
    smallest_call = smallest_call_usd(price)
    for field in ("max_budget_usd", *(_SHARED_BUDGETS if settings.has_app_settings() else ())):
        if (usd := getattr(settings, field)) and not carries_one_call(usd, price):
            yield Note(
                "problem",
                f"{variable_of(field)} is ${usd:g}, which cannot carry one call: each reserves ${smallest_call:.2f}.",
                f"Raise it to ${4 * smallest_call:.2f} or more, or choose a cheaper model.",
            )
