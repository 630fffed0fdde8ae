"""The one keymap. The keys, the footer, the command palette and the help all come from it."""

from textual.binding import Binding


def _key(keys: str, action: str, name: str, meaning: str, *, show: bool = False) -> Binding:
    """`name` is for the footer, if it is shown there. Without a `meaning`, the help and palette skip it.

    Textual runs a priority binding before it reads the next key, so keys typed ahead keep their order.
    """
    return Binding(keys, action, name, show=show, tooltip=meaning, priority=True)


# The footer shows as many as fit, in this order.
KEYMAP = [
    _key("q,Q", "quit", "quit", "Quit", show=True),
    _key("?,h,f1", "help", "help", "Show the keys, and what each figure means", show=True),
    _key("a", "answer", "answer", "In a quiz, pick the cause", show=True),
    _key("n", "next_question", "next question", "In a quiz, go to the next question", show=True),
    _key("s", "hung_stacks", "stacks", "In a hang, show every rank's stack", show=True),
    _key("escape,backspace", "back", "back", "Go back", show=True),
    _key("escape,backspace", "clear", "clear", "Clear the filter and the choice, or go to the first view"),
    _key("tab", "next_view(1)", "view", "Go to the next view", show=True),
    _key("shift+tab", "next_view(-1)", "view", "Go to the previous view"),
    _key("0", "view('nodes')", "nodes", "Show all nodes"),
    _key("1", "view('dashboard')", "dashboard", "Show the dashboard"),
    _key("2", "view('processes')", "processes", "Show the processes"),
    _key("3,e", "view('events')", "events", "Show the events: every stall so far, and what it cost"),
    _key("4", "view('ranks')", "ranks", "Show the ranks"),
    _key("5", "view('topology')", "topology", "Show the topology and the collectors"),
    _key("6", "view('profile')", "profile", "Show where the trainer's and the workers' time goes"),
    _key("space", "pause", "pause", "Pause; sampling and recording go on", show=True),
    _key("space", "play", "play", "Play", show=True),
    _key("end", "live", "live", "Return to the present", show=True),
    _key("left", "seek(-5)", "rewind", "Go back 5 s", show=True),
    _key("right", "seek(5)", "forward", "Go on 5 s"),
    _key("shift+left,<", "seek(-60)", "rewind", "Go back 60 s"),
    _key("shift+right,>", "seek(60)", "forward", "Go on 60 s"),
    _key("comma", "step(False)", "step", "Go back one interval"),
    _key("full_stop", "step(True)", "step", "Go on one interval"),
    _key("home", "start", "start", "Go to the start"),
    _key("end", "end", "end", "Go to the end of a recording"),
    _key("g", "go_to", "go to", "Go to a time"),
    _key("c", "copy", "copy", "Copy the verdict, its evidence and its advice as plain text", show=True),
    _key("[", "jump(False)", "stall", "Go to the previous stall"),
    _key("]", "jump(True)", "next stall", "Go to the next stall", show=True),
    _key("minus", "speed(-1)", "slower", "Play slower"),
    _key("plus,equals_sign", "speed(1)", "faster", "Play faster"),
    _key("l", "loop", "loop", "Play a recording in a loop"),
    _key("up", "move(-1)", "up", "Choose the row above, or scroll up"),
    _key("down", "move(1)", "down", "Choose the row below, or scroll down"),
    _key("pageup", "move(-10)", "page up", "Go up ten rows"),
    _key("pagedown", "move(10)", "page down", "Go down ten rows"),
    _key("enter", "open", "open", "Open the chosen device, process, node or event", show=True),
    _key("slash,f3,f4", "filter", "filter", "Filter the processes", show=True),
    _key("o,f6", "next_sort", "sort", "Sort the processes by the next column", show=True),
    _key("P", "sort('cpu')", "by CPU", "Sort the processes by CPU"),
    _key("M", "sort('memory')", "by memory", "Sort the processes by memory"),
    _key("N", "sort('pid')", "by PID", "Sort the processes by PID"),
    _key("t,f5", "workers", "workers", "List each loader worker, or sum them up", show=True),
    _key("s", "stack", "stack", "Show the Python stack of the chosen process, through py-spy"),
    _key("S", "rank_stacks", "all stacks", "Show every rank's Python stack, the odd one first"),
    _key("r", "record", "record", "Start or stop recording, with the history so far"),
    _key("i", "skip_idle", "idle", "Hide or show free devices"),
    _key("j", "next_job", "job", "Switch among your jobs on this node"),
    _key("T", "next_theme", "theme", "Switch to the next theme"),
    _key("ctrl+p", "command_palette", "commands", "Search the commands", show=True),
    _key("ctrl+z", "suspend", "suspend", "Suspend; fg resumes"),
    _key("ctrl+l", "repaint", "repaint", "Repaint the screen"),
    _key("ctrl+c,f10", "interrupt", "quit", "Quit, even while typing"),
]
