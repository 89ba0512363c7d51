"""The model and the default config that the operator's settings name."""

from bot.agent import Model, PriceTable
from bot.review.config.file import strict_config
from bot.review.config.keys import Config
from bot.settings import Settings


def connect_model(settings: Settings) -> Model:
    """Raises `ModelSetupError`."""
    return Model.connect(
        settings.model,
        settings.effort,
        provider=settings.provider,
        api_key=settings.anthropic_api_key.get_secret_value() if settings.anthropic_api_key else None,
        base_url=settings.anthropic_base_url,
        ca_bundle=settings.ca_bundle,
        prices=PriceTable.load(settings.prices),
    )


def default_config(settings: Settings) -> Config:
    """Raises `SettingsError`."""
    if not settings.default_config:
        return Config()
    return strict_config(settings.default_config, "CHECKREIN_DEFAULT_CONFIG")
