"""This module holds an edit of a project's file, and of its workspace members' files, until the edit is written."""

from __future__ import annotations

from unstated.facts.machine.project import Project
from unstated.installers.project.revisions import text_of
from unstated.installers.project_tools import tool_of
from unstated.installers.project_tools.document import Document
from unstated.installers.project_tools.requirements import Wanted


class ProjectFile:
    """A ProjectFile holds the edited text of a project's file, and the packages that have been asked of the file."""

    def __init__(self, text: str, project: Project) -> None:
        self.document = Document(text)
        self.wanted: list[Wanted] = []
        self._project = project
        self._members: dict[str, ProjectFile] = {}

    @property
    def text(self) -> str:
        """Return the file's text, with the edits so far."""
        return self.document.text

    @property
    def texts(self) -> dict[str, str]:
        """Return the texts of this file and of each edited member's file, by their paths from the project's root."""
        return {self._project.manifest.name: self.text, **{path: file.text for path, file in self._members.items()}}

    def want(self, wanted: Wanted) -> None:
        """Add a package to its groups, or bound the package. A bound always goes into the root's file."""
        self.wanted.append(wanted)
        for group in wanted.groups:
            if group.member and wanted.is_new:
                self._member(group.member).want(wanted._replace(groups=[group._replace(member="")]))
        own_groups = [group for group in wanted.groups if not group.member]
        tool_of(self._project).want(self.document, wanted._replace(groups=own_groups))

    def _member(self, path: str) -> ProjectFile:
        if path not in self._members:
            member = Project(self._project.tool, self._project.root / path)
            self._members[path] = ProjectFile(text_of(member.manifest) or "", member)
        return self._members[path]
