"""The report that users get, with its three formats."""

import json
from collections import Counter
from dataclasses import asdict, dataclass

from haymow.conformance._contract import Outcome
from haymow.conformance._reporting._findings import Findings, Result
from haymow.conformance._reporting._junit import junit
from haymow.conformance._reporting._text import as_text


@dataclass(frozen=True, kw_only=True)
class Report(Findings):
    """The results of a run, in order. `report["history.order"]` is one of them."""

    def __getitem__(self, id: str) -> Result:
        return {result.check.id: result for result in self.results}[id]

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        failed = ", ".join(result.check.id for result in self.failures)
        return f"<Report on {self.component}: {f'failed {failed}' if failed else 'ok'}>"

    def to_json(self) -> str:
        counts = Counter(result.outcome for result in self.results)
        data = asdict(self)
        results = [{**result.pop("check"), **result} for result in data.pop("results")]
        data |= {"ok": self.ok, "would_pass": self.would_pass}
        data |= {"counts": {outcome: counts[outcome] for outcome in Outcome}, "results": results}
        return json.dumps(data, indent=2) + "\n"

    def to_junit(self) -> str:
        return junit(self)
