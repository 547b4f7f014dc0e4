"""What can be done to a memory as a whole."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from claude_flow._files import StrPath
from claude_flow.errors import InvalidInputError, SyncError
from claude_flow.memory import checks
from claude_flow.memory.erasure import erasing, reviving
from claude_flow.memory.erasure.erasing import Affected, Erasure
from claude_flow.memory.lessons.lesson_file import LessonFile
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.notes.tables import NOTES
from claude_flow.memory.sqlite import backup
from claude_flow.memory.sqlite.database import Database
from claude_flow.memory.sync import joining, starting
from claude_flow.memory.sync.report import SyncReport
from claude_flow.settings.config import ReasoningBankConfig
from claude_flow.settings.manager import ProviderManager

log = logging.getLogger("claude_flow")


class WholeFile(LessonFile):
    """The methods of `ReasoningBank` that concern its notes and runs too."""

    def backup(self, file: StrPath, *, force: bool = False) -> None:
        """Copy the whole memory to `file`, as it is at one moment. Agents can go on running.

        Only with `force` does it replace anything but an earlier backup.
        """
        backup.backup(self._database, Path(file), force=checks.flag("force", force))

    def restore(self, file: StrPath) -> Path | None:
        """Check the backup in `file`, and put it in place. Agents can go on running.

        Returns where the memory that it replaced was kept, if there was one.
        """
        return backup.restore(self._database, Path(file), LESSONS, NOTES)

    def erase(self, text: str, *, dry_run: bool = False, force: bool = False) -> Erasure:
        """Remove every lesson, rule, note and run that holds a text, down to the file's bytes.

        In a team it first pulls, so that it lists the team's records too. It then syncs, so that
        the server and other copies follow.

        Args:
            text: What to look for, in any letter case.
            dry_run: Only report what would go.
            force: Go on, though the text is so short or so common that it looks like a slip.
        """
        checks.text("text", text), checks.flag("dry_run", dry_run), checks.flag("force", force)
        if not (dry_run or force):
            erasing.refuse_if_short(text)
        with self._trying(dry_run) as database:
            problem = self._exchange(database, push=False)
            report = erasing.erase(database, text, dry_run=dry_run, force=force)
        self._pass_on(report, problem, "The erasure")
        return report

    def revive(self, file: StrPath, ids: Sequence[str] = (), *, dry_run: bool = False) -> Affected:
        """Bring back from a backup what a person has forgotten or erased, for the whole team.

        Args:
            file: The backup. Nothing else in the memory changes.
            ids: The records to bring back. By default, all that were deleted.
            dry_run: Only report what would come back.
        """
        wanted = [str(each) for each in ([ids] if isinstance(ids, str) else ids)]
        with self._trying(checks.flag("dry_run", dry_run)) as database:
            problem = self._exchange(database, push=False)
            report = reviving.revive(database, Path(file), wanted)
        report.dry_run = dry_run
        self._pass_on(report, problem, "What came back")
        return report

    def sync(self, url: str | None = None, *, unscrubbed: bool | None = None) -> SyncReport:
        """Exchange changes with the team's PostgreSQL. Raises `SyncError` if it cannot be used.

        The first call joins this file to that team. From then on it also syncs by itself.

        Args:
            url: The server. By default `CLAUDE_FLOW_SYNC_URL`, or the `syncUrl` setting.
            unscrubbed: Whether to send records that were stored with scrubbing off. By default the
                `syncUnscrubbed` setting.
        """
        if not (url := url or _settings().team_url()):
            raise InvalidInputError(
                "There is no address to sync with. Pass one, or set CLAUDE_FLOW_SYNC_URL or "
                "reasoningbank.syncUrl."
            )
        asked = _settings().sync_unscrubbed if unscrubbed is None else unscrubbed
        unscrubbed = checks.flag("unscrubbed", asked)
        return starting.sync(self._database, url, unscrubbed=unscrubbed, may_join=True)

    def _trying(self, dry_run: bool) -> AbstractContextManager[Database]:
        return backup.scratch_copy(self._database) if dry_run else nullcontext(self._database)

    def _exchange(self, database: Database, *, push: bool) -> str | None:
        """With the team that the file has joined, if any. Returns why that could not be done."""
        if not joining.teams(database):
            return None
        settings = _settings()
        if not (url := settings.team_url()):
            return "Run `claude-flow agent memory sync URL`."
        try:
            done = starting.sync(database, url, unscrubbed=settings.sync_unscrubbed, push=push)
        except (SyncError, InvalidInputError) as error:
            return f"{error} The next sync will carry it."
        return "This role can only read." if push and done.read_only else None

    def _pass_on(self, report: Affected, unpulled: str | None, subject: str) -> None:
        """A server that has just failed is not waited for a second time."""
        if report.dry_run and unpulled:
            report.warnings.append("The team was not reached, and may have more such records.")
        elif not report.dry_run and (
            problem := unpulled or self._exchange(self._database, push=True)
        ):
            report.warnings.append(f"{subject} has not reached the team yet. {problem}")
        for warning in report.warnings:
            log.warning("%s", warning)


def _settings() -> ReasoningBankConfig:
    return ProviderManager().get_config().reasoningbank
