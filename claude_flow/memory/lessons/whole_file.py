"""What can be done to a memory as a whole. Each method loads its code when it is first called."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from claude_flow._files import StrPath
from claude_flow.errors import InvalidInputError, SyncError
from claude_flow.memory import checks
from claude_flow.memory.lessons.lesson_file import LessonFile
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.notes.tables import NOTES

if TYPE_CHECKING:
    from claude_flow.memory.erasure.erasing import Erasure
    from claude_flow.memory.sync.report import SyncReport
    from claude_flow.settings.config import ReasoningBankConfig

log = logging.getLogger("claude_flow")


class WholeFile(LessonFile):
    """The methods of `ReasoningBank` that concern its notes and runs too."""

    def backup(self, file: StrPath) -> None:
        """Copy the whole memory to `file`, as it is at one moment. Agents can go on running."""
        from claude_flow.memory.sqlite.backup import backup

        backup(self._database, Path(file))

    def restore(self, file: StrPath) -> Path | None:
        """Check the backup in `file`, and put it in place. Agents can go on running.

        Returns where the memory that it replaced was kept, if there was one.
        """
        from claude_flow.memory.sqlite.backup import restore

        return restore(self._database, Path(file), LESSONS, NOTES)

    def erase(self, text: str, *, dry_run: bool = False) -> "Erasure":
        """Remove every lesson, rule, note and run that holds a text, down to the file's bytes.

        With a team's address set, it first pulls, so that it lists the team's records too. It then
        syncs, so that the server and other copies follow.

        Args:
            text: What to look for, in any letter case.
            dry_run: Only report what would go.
        """
        from claude_flow.memory.erasure.erasing import erase

        checks.text("text", text), checks.flag("dry_run", dry_run)
        url = _settings().team_url()
        unseen = url and self._try_to_pull(url)
        report = erase(self._database, text, dry_run=dry_run, for_a_team=bool(url))
        if unseen and dry_run:
            report.warnings.append(f"The team may have more records that hold it. {unseen}")
        if url and not dry_run and (problem := self._try_to_sync(url)):
            report.warnings.append(f"The erasure has not reached the team yet. {problem}")
        for warning in report.warnings:
            log.warning("%s", warning)
        return report

    def sync(self, url: str | None = None, *, unscrubbed: bool | None = None) -> "SyncReport":
        """Exchange changes with the team's PostgreSQL. Raises `SyncError` if it cannot be used.

        Args:
            url: The server. By default `CLAUDE_FLOW_SYNC_URL`, or the `syncUrl` setting.
            unscrubbed: Whether to send records that were stored with scrubbing off. By default the
                `syncUnscrubbed` setting.
        """
        from claude_flow.memory.sync.starting import sync

        if not (url := url or _settings().team_url()):
            raise InvalidInputError(
                "There is no address to sync with. Pass one, or set CLAUDE_FLOW_SYNC_URL or "
                "reasoningbank.syncUrl."
            )
        asked = _settings().sync_unscrubbed if unscrubbed is None else unscrubbed
        return sync(self._database, url, unscrubbed=checks.flag("unscrubbed", asked))

    def _try_to_pull(self, url: str) -> str | None:
        from claude_flow.memory.sync.starting import sync

        try:
            sync(self._database, url, unscrubbed=False, push=False)
        except (SyncError, InvalidInputError) as error:
            return str(error)
        return None

    def _try_to_sync(self, url: str) -> str | None:
        try:
            return "This role can only read." if self.sync(url).read_only else None
        except (SyncError, InvalidInputError) as error:
            return f"{error} The next sync will carry it."


def _settings() -> "ReasoningBankConfig":
    from claude_flow.settings.manager import ProviderManager

    return ProviderManager().get_config().reasoningbank
