"""The wording of grounding and multiple-choice questions."""

import re
from collections.abc import Sequence
from string import ascii_uppercase


def grounding_prompt(event: str, duration: float | None = None) -> str:
    """Ask when `event` happens. `replies.parse_span` reads the reply."""
    length = "" if duration is None else f"The video is {duration:.1f} seconds long. "
    return (
        f'{length}When does this happen in the video: "{event.strip()}"\n'
        'Reply only with its start and end time, in the form "<start> - <end> seconds".'
    )


def choice_prompt(question: str, options: Sequence[str]) -> str:
    """Ask for one of `options`, lettered or not. `replies.parse_choice` reads the reply."""
    lines = [f"{letter}. {text}" for letter, text in lettered(options).items()]
    return "\n".join([question.strip(), *lines, "Reply only with the letter of the best option."])


def lettered(options: Sequence[str]) -> dict[str, str]:
    """Map A, B, ... to the options' texts, without the letters that they may come with."""
    if isinstance(options, str) or not 1 <= len(options) <= len(ascii_uppercase):
        raise ValueError(f"options must be a list of 1 to 26 strings, got {options!r}")
    texts = dict(zip(ascii_uppercase, (option.strip() for option in options), strict=False))
    labels = {letter: re.match(rf"\(?{letter}[.):]\s*", text) for letter, text in texts.items()}
    if not all(labels.values()):  # one "A. Lincoln" among plain options is not a label
        return texts
    return {letter: texts[letter][label.end() :] for letter, label in labels.items() if label}
