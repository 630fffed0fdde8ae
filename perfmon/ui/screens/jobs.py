"""The screen of `perfmon jobs`: the list, under the verdict of the highlighted job."""

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from perfmon.diagnosis.job_summary import JobSummary
from perfmon.feeds.job_survey import JobSurvey
from perfmon.moments import from_iso_time, full_time
from perfmon.text import plural
from perfmon.ui import themes
from perfmon.ui.driver import Terminal
from perfmon.ui.lines import Line, fit, joined, spread
from perfmon.ui.panels.banner import banner
from perfmon.ui.panels.jobs import job_row, job_table, short_id
from perfmon.ui.widgets.lines import content_of

REDRAW_SECONDS = 0.5
VERDICT_ROWS = 5


class JobsApp(App[str]):
    """Its result is the id of the job to open."""

    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("enter", "open", "open the job", priority=True, key_display="enter"),
        Binding("q,escape,ctrl+c", "quit", "quit"),
    ]
    CSS = f"""
    #top, #heading {{ height: 1; }}
    #verdict {{ height: {VERDICT_ROWS}; }}
    OptionList, OptionList:focus {{
        height: 1fr; max-height: 100%; padding: 0; border: none; scrollbar-size-vertical: 1;
        background: $background; background-tint: $background 0%; text-wrap: nowrap;
    }}
    OptionList > .option-list--option-highlighted, OptionList:focus > .option-list--option-highlighted {{
        color: $foreground; background: $background; text-style: none;
    }}
    """

    def __init__(self, survey: JobSurvey, terminal: Terminal | None = None) -> None:
        super().__init__(driver_class=terminal.driver_class() if terminal else None)
        self._survey = survey
        self._jobs: list[JobSummary] = []
        self._chosen: str | None = None  # None until the user moves: the worst job, whichever that is
        self._has_changed = True
        self._top, self._verdict, self._heading = Static(id="top"), Static(id="verdict"), Static(id="heading")
        self._list = OptionList()
        for theme in themes.THEMES.values():
            self.register_theme(theme)
        self.theme = themes.remembered_theme()

    def compose(self) -> ComposeResult:
        yield from (self._top, self._verdict, self._heading, self._list, Footer())

    def on_mount(self) -> None:
        self._survey.on_change = self._note_change
        self.set_interval(REDRAW_SECONDS, self._redraw_if_changed)
        self._redraw_if_changed()

    def on_resize(self) -> None:
        self._note_change()

    def action_open(self) -> None:
        if self._highlighted:
            self.exit(self._highlighted.id)

    @on(OptionList.OptionHighlighted)
    def _choose(self, event: OptionList.OptionHighlighted) -> None:
        self._chosen = event.option_id
        self._redraw()

    @property
    def _highlighted(self) -> JobSummary | None:
        chosen = [job for job in self._jobs if job.id == self._chosen]
        return next(iter(chosen or self._jobs), None)

    def _note_change(self) -> None:
        self._has_changed = True

    def _redraw_if_changed(self) -> None:
        if self._has_changed:
            self._has_changed = False
            self._jobs = self._survey.jobs
            self._redraw()

    def _redraw(self) -> None:
        width, job = self.size.width, self._highlighted
        table = job_table(self._jobs, width - 3)
        self._top.update(content_of(self._top_line(job, width)))
        lines = banner(job.verdict, job.findings, width, VERDICT_ROWS - 1) if job else []
        self._verdict.update(Content("\n").join(content_of(fit(line, width)) for line in lines))
        self._heading.update(content_of([("  ", ""), *table.header()]))
        options = []
        for each in self._jobs:
            mark: Line = [("> " if each is job else "  ", "accent bold")]
            options.append(Option(content_of(mark + job_row(table, each)), each.id))
        with self.prevent(OptionList.OptionHighlighted):
            self._list.set_options(options)
            self._list.highlighted = self._jobs.index(job) if job else None

    def _top_line(self, job: JobSummary | None, width: int) -> Line:
        parts: list[Line] = [[("perfmon", "accent bold")], [(plural(len(self._jobs), "running job"), "")]]
        if any(each.simulated for each in self._jobs):
            parts.append([("simulated", "warn")])
        left = joined(parts, width)
        if self._survey.problem:
            return fit([*left, ("  " + self._survey.problem, "bad")], width)
        if not job or not job.time:
            return left
        return spread(left, [(f"job {short_id(job)} at {full_time(from_iso_time(job.time))}", "dim")], width)
