"""The runs and files that gave no sample, and why."""

from ...store.format import VALID
from ...store.results import Results
from ..document import Section, Table

ORDER = 80
SHOWS_IMPORTED = True


def build(results: Results) -> Section | None:
    spoilt = results.runs[~results.runs["status"].isin(VALID)]
    runs = spoilt[["path", "case", "block", "profiler", "status", "reason"]].to_dict("records")
    files = [{"path": path, "reason": reason} for path, reason in results.skipped]
    if not runs and not files:
        return None
    cells = [{key: str(value) for key, value in run.items() if key != "path"} for run in runs]
    return Section(
        "Excluded",
        findings=[f"{len(files)} file(s) could not be read, and are left out."] if files else [],
        tables=[Table("Runs", cells), Table("Files", files)],
        data={"excluded": runs, "skipped": files},
    )
