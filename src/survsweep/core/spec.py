"""The base class of all settings, and the formatting of validation errors."""

import re

from pydantic import BaseModel, ConfigDict, ValidationError

from survsweep.core.errors import suggest_name


class Spec(BaseModel):
    """Validated, frozen settings. Specs import no slow library, so that an unknown key is rejected quickly."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def format_validation_error(error: ValidationError, spec_type: type[BaseModel], prefix: str = "") -> str:
    """Return a message for the first error in the settings under the key `prefix`, with the closest valid name."""
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    path = [str(part) for part in detail["loc"] if re.fullmatch(r"[\w-]+", str(part))]
    key = ".".join(filter(None, [prefix, *path]))
    match detail["type"]:
        case "extra_forbidden":
            return f"There is no key '{key}'. {suggest_name(str(detail['loc'][-1]), spec_type.model_fields)}"
        case "missing":
            return f"{key} needs a value."
        case "literal_error":
            valid_values = re.findall(r"[\w.-]+", detail["ctx"]["expected"].replace(" or ", " "))
            return f"{key} can't be {detail['input']!r}. {suggest_name(str(detail['input']), valid_values)}"
        case "value_error":
            reason = str(detail["ctx"]["error"])
            return f"{key}{': ' if key else ''}{reason}{'' if reason[-1] in '.?' else '.'}"
    return f"{key} can't be {detail['input']!r}: {detail['msg'].replace('Input should', 'it must')}."
