"""What tokens cost: a dated table that the operator can extend."""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from bot.agent.faults import ModelSetupError

REGIONAL_PREMIUM = 1.1
GOV_CLOUD_PREMIUM = 1.2
_BEDROCK_ID = re.compile(r"(?:arn:[^/]+/)?(?:(?P<profile>[a-z-]+)\.)?anthropic\.(?P<model>.+?)(?:-v\d+(?::\d+)?)?")


@dataclass(frozen=True)
class Usage:
    """One call's tokens. The four input counts do not overlap, and `output` includes thinking."""

    input: int = 0
    output: int = 0
    write_5m: int = 0
    write_1h: int = 0
    read: int = 0
    regional: bool = False

    @property
    def prompt(self) -> int:
        return self.input + self.write_5m + self.write_1h + self.read


class Price(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: NonNegativeFloat
    output: PositiveFloat
    write_5m: NonNegativeFloat
    write_1h: NonNegativeFloat
    read: NonNegativeFloat
    long_prompt_above: int | None = None
    long_prompt_factor: float = Field(1, ge=1)
    premium: float = Field(1, ge=1)
    adaptive_thinking: bool = True

    def cost(self, usage: Usage) -> float:
        dollars = (
            usage.input * self.input
            + usage.output * self.output
            + usage.write_5m * self.write_5m
            + usage.write_1h * self.write_1h
            + usage.read * self.read
        )
        is_long = self.long_prompt_above is not None and usage.prompt > self.long_prompt_above
        premium = max(self.premium, REGIONAL_PREMIUM if usage.regional else 1)
        return dollars / 1e6 * premium * (self.long_prompt_factor if is_long else 1)

    def worst_case(self, prompt_tokens: int, max_tokens: int) -> float:
        """No cache hit is promised, and a workspace can switch the regional premium on without our asking."""
        written = Usage(write_5m=prompt_tokens, output=max_tokens, regional=True)
        return max(self.cost(written), self.cost(Usage(input=prompt_tokens, output=max_tokens, regional=True)))


class PriceTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    date: datetime.date | None = None
    models: dict[str, Price]

    @classmethod
    def load(cls, extra: Path | None = None) -> "PriceTable":
        """The shipped table, with the rows of `extra` laid over it."""
        shipped = cls._read(Path(__file__).with_name("prices.yml"))
        return cls(date=shipped.date, models=shipped.models | cls._read(extra).models) if extra else shipped

    @classmethod
    def _read(cls, path: Path) -> "PriceTable":
        try:
            return cls.model_validate(yaml.safe_load(path.read_bytes()))
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}"
        except (OSError, yaml.YAMLError, ValueError) as error:
            problem = " ".join(str(error).split())
        raise ModelSetupError(f"CHECKREIN_PRICES is not a price table: {problem}")

    def price_of(self, model: str, regional: bool = False) -> Price:
        """The price of a model's id, or of its Bedrock or Vertex form. An unpriced model is refused."""
        listed, premium = model.replace("@", "-"), REGIONAL_PREMIUM if regional else 1
        if bedrock := _BEDROCK_ID.fullmatch(model):
            listed = bedrock["model"]
            premium = {"global": 1, "us-gov": GOV_CLOUD_PREMIUM}.get(bedrock["profile"], REGIONAL_PREMIUM)
        listed = next((name for name in (model, re.sub(r"-\d{8}$", "", listed)) if name in self.models), listed)
        if listed not in self.models:
            raise ModelSetupError(
                f"CHECKREIN_MODEL: {model!r} has no price, so no budget could hold. "
                "Choose another model, or add its prices to a file that CHECKREIN_PRICES names"
            )
        price = self.models[listed]
        return price.model_copy(update={"premium": max(premium, price.premium)})
