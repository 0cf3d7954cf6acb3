"""Maps sample IDs to patients, and ranks the samples of a patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from survsweep.core.errors import InputError
from survsweep.data.clinical.id_rewrites import canonicalize_id, list_id_candidates
from survsweep.data.formats.text_normalization import format_examples, make_slug, normalize_text

BARCODE = re.compile(
    r"(?P<patient>TCGA[-._][A-Z0-9]{2}[-._][A-Z0-9]{4}|TARGET[-._]\d\d[-._][A-Z0-9]{6})(?:[-._](?P<type>\d\d)?.*)?"
)
NORMAL_TYPE = 11
# TCGA's sample type codes for other studies' descriptions. The first pattern that matches applies.
_SAMPLE_TYPES = {
    r"(?<!ab)normal(?!_like)|non_?(tumo|cancer|malignant|neoplas)|healthy|(para|peri)_?(tumo|cancer)|^control|^nat$"
    r"|^(tumou?r_)?adjacent|^n$|germline": NORMAL_TYPE,
    "cell_line": 50,
    "xenograft|pdx": 60,
    "(?<!non_)metasta": 6,
    "recurr|relapse|progressive|second_malignancy": 2,
    "primary|initial": 1,
}


def get_patient_keys(ids: Iterable[object]) -> np.ndarray:
    """Return `get_patient_key` of each of `ids`, as an array of strings."""
    return np.array([get_patient_key(str(name)) for name in ids], dtype=str)


def get_patient_key(name: str) -> str:
    """Return the key by which patients are matched: a barcode's patient part, or else the upper-case ID."""
    key = get_sample_key(name)
    return barcode["patient"] if (barcode := BARCODE.fullmatch(key)) else key


def get_sample_key(name: str) -> str:
    """Return the normalised upper-case ID, with hyphens as the separators of a barcode."""
    key = normalize_text(name).upper()
    return re.sub("[._]", "-", key) if BARCODE.fullmatch(key) else key


def parse_sample_type(descriptions: Iterable[str]) -> int | None:
    """Return the TCGA sample type code for one sample's `descriptions`, such as `Adjacent normal`, or None."""
    slugs = [make_slug(description) for description in descriptions]
    return next((code for pattern, code in _SAMPLE_TYPES.items() if any(re.search(pattern, s) for s in slugs)), None)


@dataclass
class SampleIndex:
    """The patient keys of the clinical tables, and each sample key's patient and TCGA sample type code."""

    sample_types: Sequence[int]
    patients: set[str] = field(default_factory=set)
    patient_of_sample: dict[str, str] = field(default_factory=dict)
    type_of_sample: dict[str, int] = field(default_factory=dict)
    known_ids: dict[str, dict[str, str]] = field(default_factory=dict)
    """By canonical form and then by sample key, the IDs as the clinical tables write them."""

    def register_ids(self, names: Iterable[str]) -> None:
        """Add sample or patient IDs to `known_ids`."""
        for name in names:
            self.known_ids.setdefault(canonicalize_id(name), {}).setdefault(get_sample_key(name), name)

    def get_patient(self, name: str) -> str:
        """Return the patient key of the sample or patient ID `name`."""
        key = get_sample_key(name)
        return self.patient_of_sample.get(key) or (barcode["patient"] if (barcode := BARCODE.fullmatch(key)) else key)

    def count_matches(self, names: Iterable[str]) -> int:
        """Return the number of distinct known patients among the IDs `names`, which may be rewritten."""
        names = list(names)
        originals = [name for matches in self._match_rewritten_ids(names).values() for name in matches]
        return len({self.get_patient(name) for name in (*names, *originals)} & self.patients)

    def restore_ids(self, names: Iterable[str], file: str) -> dict[str, str]:
        """Map each of `names` that is a rewriting of a known ID to that ID.

        Raises:
            InputError: If a rewriting is not one to one. `file` is named in the message.
        """
        names = list(dict.fromkeys(names))
        keys = set(map(get_sample_key, names))
        matches = self._match_rewritten_ids(names)
        # If the file also has the original, the two IDs denote different samples.
        matches = {name: ids for name, ids in matches.items() if not keys.issuperset(map(get_sample_key, ids))}
        sources = defaultdict(list)
        for name, ids in matches.items():
            sources[ids[0]].append(name)
        # Among rewritten IDs, an exact match may itself be the rewriting of another ID.
        similar = Counter(map(canonicalize_id, names))
        for name in names if matches else ():
            ids = matches.get(name) or list(self.known_ids.get(canonicalize_id(name), {}).values())
            is_resolved = name not in matches and similar[canonicalize_id(name)] >= len(ids)
            if not is_resolved and (len(ids) > 1 or len(sources[ids[0]]) > 1):
                raise InputError(
                    f"{file}: the IDs were rewritten, and {format_examples(sources[ids[0]] or [name])} can't be "
                    f"matched one to one with {format_examples(ids)} in the clinical tables. Use the same IDs in both."
                )
        return {name: ids[0] for name, ids in matches.items()}

    def get_preference(self, name: str) -> int | None:
        """Return the rank of sample `name` (lower is preferred), or None if `sample_types` excludes it."""
        key = get_sample_key(name)
        barcode = BARCODE.fullmatch(key)
        code = int(barcode["type"]) if barcode and barcode["type"] else self.type_of_sample.get(key)
        if code is None:
            return len(self.sample_types)
        return self.sample_types.index(code) if code in self.sample_types else None

    def _match_rewritten_ids(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Map each unknown ID among `names` to the known IDs of which it could be a rewriting, if any."""
        matches: dict[str, list[str]] = {}
        for name, candidates in list_id_candidates(names if self.known_ids else []).items():
            for candidate in candidates:
                known = self.known_ids.get(canonical := canonicalize_id(candidate), {})
                is_barcode = canonical.startswith(("TCGA", "TARGET")) and BARCODE.fullmatch(get_sample_key(candidate))
                if known or is_barcode:
                    is_original = is_barcode and candidate == name
                    if not (is_original or get_sample_key(name) in self.known_ids.get(canonicalize_id(name), ())):
                        matches[name] = [candidate] if is_barcode else list(known.values())
                    break
        return matches
