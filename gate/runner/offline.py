"""Commands on a finished folder: `score`, `report` and `check RUN_DIR`."""

from pathlib import Path

from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.summary import SUMMARY_FORMAT, Summary, unmeasured
from gate.core.validation import refuse_newer, validate
from gate.runner.finish import HTML, SUMMARY, conclude, keep_evidence, summarise_folder
from gate.runner.job import Job, make_job
from gate.settings.config import Settings
from gate.store import checks as last_check
from gate.store import formats
from gate.store.folder import later_attempt_failed
from gate.store.read import locate, read_manifest

_MAX_SUMMARY_BYTES = 32 * 2**20
_PAGE_MARK = b"""<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""


def assess(path: Path, job: Job) -> Summary:
    folder = locate(path)
    if job.mode == "check" and (refusal := _out_of_date(path, folder, job)):
        # The fault is not the run's, so its own reports stay as they are.
        return refusal
    if job.mode != "check" and (checked := last_check.last(folder)):
        # The figures are shown with no verdict, and the run's own reports keep theirs.
        conclude(folder, Job("check", job.settings, checked))
        summary = summarise_folder(folder, job)
    else:
        summary = conclude(folder, job)
    keep_evidence(folder, job)
    return summary


def _out_of_date(path: Path, folder: Path, job: Job) -> Summary | None:
    if folder != path and later_attempt_failed(folder):
        message = (
            f"A later attempt in {path} failed before it had a run, so {folder.name} may be of an older model. "
            "Mend that attempt and run it again. To check this run all the same, name its own folder."
        )
        return unmeasured("the newest attempt has no run", message)
    asked, manifest = job.settings.config.run.deployment, read_manifest(folder)
    if asked and (made := manifest.deployment if manifest else None) != asked:
        whose = f"the deployment `{made}`" if made else "no named deployment"
        return unmeasured("the run is of another deployment", f"This run is of {whose}, not `{asked}`. Make a new run.")
    return None


def report(path: Path, settings: Settings, html: Path | None) -> Summary:
    """As the run was last checked, if it was."""
    folder = locate(path)
    if html and html.resolve() != (folder / HTML).resolve():
        require_page(html)
    checked = last_check.last(folder)
    job = Job("check", settings, checked) if checked else make_job("measure", settings)
    return conclude(folder, job, page=html or folder / HTML)


def require_page(path: Path) -> None:
    """`--html` may name a new file, or a page that we wrote."""
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"--html {path}: give the name of the HTML file to write, such as report.html.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if _PAGE_MARK not in file.read(1000):
                raise InputError(
                    f"--html {path}: that file is not one of our reports. Delete it, or give another name."
                )


def read_summary(path: Path) -> Summary:
    file = path / SUMMARY if path.is_dir() else path
    data = parse_json(read_text(file, _MAX_SUMMARY_BYTES), str(file))
    if not isinstance(data, dict) or "schema" not in data:
        raise InputError(f"{file} was not written by safety-gate. Run `safety-gate score` on its folder first.")
    refuse_newer(data["schema"], SUMMARY_FORMAT, str(file))
    return formats.upgrade_summary(validate(Summary, data, str(file)))
