"""A `Description` is the summary of a fitted model, as data that renders as text and as HTML."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from textwrap import wrap
from typing import Any, NamedTuple

from arrayboost.inspection.text import (
    format_count,
    format_list,
    format_percent,
    get_display_width,
    quote_list_item,
    sanitize_text,
)

_MAX_SHOWN_COLUMNS, _MAX_COLLAPSED_COLUMNS = 15, 500
_LIST_WIDTH, _WRAP_WIDTH, _TITLE_WIDTH, _SENTENCE_WIDTH = 56, 66, 80, 200
_ENCODING_LABELS = {
    "numbers": "numeric",
    "dates": "datetime",
    "dates in UTC": "UTC datetime",
    "durations": "duration",
    "intervals": "interval",
    "ranks": "ordinal",
    "levels": "categorical",
    "target means": "target-encoded",
    "identifier": "unused identifier",
    "all missing": "all missing",
    "given": "passthrough",
}
"""How each value of `ColumnDescription.read_as` is rendered."""


class ColumnDescription(NamedTuple):
    """How a model uses one input column.

    Attributes
    ----------
    name : str
        The column's label, or ``"x"`` and its index if it had none.
    read_as : str
        The column's primary encoding: ``"numbers"``, ``"dates"``, ``"dates in UTC"``,
        ``"durations"``, ``"intervals"``, ``"ranks"`` (ordered categories), ``"levels"`` (native
        category splits), ``"target means"`` (target encoding), ``"identifier"`` (categories that
        never recur, which are ignored), ``"all missing"``, or ``"given"`` (passed unchanged to an
        external estimator).
    n_levels : int or None
        The number of categories that the model knows.
    importance : float or None
        The column's entry in ``feature_importances_``.
    """

    name: str
    read_as: str
    n_levels: int | None
    importance: float | None


class TreeSizes(NamedTuple):
    """The size of a model's trees.

    Attributes
    ----------
    n_trees : int
        The number of trees.
    n_leaves : int
        The total number of leaves.
    depth : int
        The depth of the deepest tree.
    """

    n_trees: int
    n_leaves: int
    depth: int


@dataclass(frozen=True, repr=False)
class Description:
    """The summary of a fitted model that ``describe()`` returns.

    It prints as a table in a terminal or a notebook. An attribute that does not apply to the model
    is None or empty.

    Attributes
    ----------
    estimator : str
        The name of the estimator's class.
    task : {"classification", "regression", "ranking"}
        What the model predicts.
    classes : tuple
        The class labels.
    n_outputs : int
        The number of targets, labels or quantiles.
    learner : str or None
        The class name of the external estimator that AdaBoost boosted.
    n_rounds : int or None
        The number of boosting iterations in the model.
    trees : TreeSizes or None
        The number of trees, their total number of leaves, and their maximum depth.
    stop_reason : str or None
        Why boosting ended.
    loss : str or None
        What ``losses`` measures. A "relative" loss of several targets is a fraction of its
        initial value.
    losses : dict of str to float
        The ``"train"``, ``"validation"`` and ``"out of bag"`` losses at the model's last iteration.
        With ``scoring``, the validation key ends with the metric's name. Evaluation sets before
        the last have keys such as ``"validation_0"``.
    oob_score : float or None
        A forest's ``oob_score_``.
    chosen : dict
        The values of the parameters that were ``"auto"``.
    columns : tuple of ColumnDescription
        The name, encoding, number of categories and importance of each column, in input order.
    cv_score : float or None
        The cross-validation score of the values in ``chosen``.
    cv_scoring : str
        The metric of ``cv_score``.
    n_initial_trees : int
        The number of trees that boosting started from, which belong to no iteration.
    """

    estimator: str
    task: str
    classes: tuple[Any, ...]
    n_outputs: int
    learner: str | None
    n_rounds: int | None
    trees: TreeSizes | None
    stop_reason: str | None
    loss: str | None
    losses: dict[str, float]
    oob_score: float | None
    chosen: dict[str, Any]
    columns: tuple[ColumnDescription, ...]
    cv_score: float | None = None
    cv_scoring: str = "loss"
    n_initial_trees: int = 0

    def get_top_columns(self, n_columns: int = 10) -> list[ColumnDescription]:
        """Return the most important columns.

        Parameters
        ----------
        n_columns : int, default=10
            The maximum number of columns.

        Returns
        -------
        list of ColumnDescription
            The columns, in order of decreasing importance.
        """
        return sorted(self.columns, key=lambda column: -(column.importance or 0))[:n_columns]

    def __repr__(self) -> str:
        shown = self.get_top_columns(_MAX_SHOWN_COLUMNS)
        fields = [
            row
            for name, text in self._format_fields().items()
            for row in zip_longest([name], wrap(text, _WRAP_WIDTH), fillvalue="")
        ]
        table = _align_rows([self._get_headings(), *map(_format_column, shown)]) if shown else []
        lines = [*_align_rows(fields), "", *table, *self._format_omitted_count(len(shown))]
        title = sanitize_text(self.estimator, _TITLE_WIDTH)
        return "\n".join([title, *(f"  {line}".rstrip() for line in lines)])

    def _repr_html_(self) -> str:
        columns = self.get_top_columns(_MAX_SHOWN_COLUMNS + _MAX_COLLAPSED_COLUMNS)
        fields = (
            _render_cell("th", name) + _render_cell("td", text)
            for name, text in self._format_fields().items()
        )
        title = _escape_html(sanitize_text(self.estimator, _TITLE_WIDTH))
        parts = [f"<strong>{title}</strong>", _render_table(fields)]
        parts += [self._render_columns(columns[:_MAX_SHOWN_COLUMNS])] if columns else []
        if collapsed := columns[_MAX_SHOWN_COLUMNS:]:
            summary = f"<summary>{format_count(len(collapsed), 'more column')}</summary>"
            parts.append(f"<details>{summary}{self._render_columns(collapsed)}</details>")
        body = "".join([*parts, *self._format_omitted_count(len(columns))])
        # The CSS classes stop Jupyter from rendering $...$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _format_fields(self) -> dict[str, str]:
        labels = (sanitize_text(quote_list_item(str(label)), 20) for label in self.classes)
        losses = (f"{name} {loss:.4g}" for name, loss in self.losses.items())
        chosen = (sanitize_text(_format_parameter(*item), 60) for item in self.chosen.items())
        counts = Counter(column.read_as for column in self.columns).most_common()
        encodings = ", ".join(f"{count:,} {_ENCODING_LABELS[key]}" for key, count in counts)
        cv_scoring = sanitize_text(self.cv_scoring, _LIST_WIDTH)
        fields = {
            "Task": self._format_task(),
            "Classes": format_list(labels, len(self.classes), _LIST_WIDTH),
            "Estimator": self.learner and sanitize_text(self.learner, _LIST_WIDTH),
            "Size": self._format_size(),
            "Start": self.n_initial_trees
            and f"a blend of {format_count(self.n_initial_trees, 'initial tree')}",
            "Stopped": self.stop_reason and sanitize_text(self.stop_reason, _SENTENCE_WIDTH),
            "Loss": self.loss and sanitize_text(self.loss, _LIST_WIDTH),
            "Final loss": ", ".join(losses),
            "Tuning": self.cv_score is not None
            and f"cross-validation {cv_scoring} {self.cv_score:.4g}",
            "Out of bag": self.oob_score is not None and f"score {self.oob_score:.4g}",
            "Chosen": ", ".join(chosen),
            "Columns": encodings and f"{len(self.columns):,}: {encodings}",
        }
        return {name: text for name, text in fields.items() if text}

    def _format_task(self) -> str:
        if self.classes:
            return f"{self.task}, {format_count(len(self.classes), 'class', 'classes')}"
        return self.task + (f", {self.n_outputs:,} outputs" if self.n_outputs > 1 else "")

    def _format_size(self) -> str:
        parts = [] if self.n_rounds is None else [format_count(self.n_rounds, "iteration")]
        if self.trees:
            n_trees, n_leaves, depth = self.trees
            parts += [format_count(n_trees, "tree"), format_count(n_leaves, "leaf", "leaves")]
            parts.append(f"depth {'up to ' if n_trees > 1 else ''}{depth}")
        return ", ".join(parts)

    def _get_headings(self) -> tuple[str, str, str]:
        return "Column", "Encoding", "" if self.columns[0].importance is None else "Importance"

    def _format_omitted_count(self, n_shown: int) -> list[str]:
        n_omitted = len(self.columns) - n_shown
        return [f"and {n_omitted:,} more, in .columns"] if n_omitted else []

    def _render_columns(self, columns: list[ColumnDescription]) -> str:
        max_importance = max(column.importance or 0 for column in self.columns) or 1
        rows = ["".join(_render_cell("th", heading) for heading in (*self._get_headings(), ""))]
        for column in columns:
            name, encoding, importance = _format_column(column)
            width = 8 * (column.importance or 0) / max_importance
            bar = f'<div style="background:#4c8dc4;height:.8em;width:{width:.2f}em"></div>'
            cells = _render_cell("td", name) + _render_cell("td", encoding)
            rows.append(f"{cells}{_render_cell('td', importance, 'right')}<td>{bar}</td>")
        return _render_table(rows)


def _format_column(column: ColumnDescription) -> tuple[str, str, str]:
    encoding = _ENCODING_LABELS[column.read_as]
    if column.n_levels is not None and column.read_as != "identifier":
        categories = format_count(column.n_levels, "category", "categories")
        encoding = categories if column.read_as == "levels" else f"{categories}, {encoding}"
    importance = "" if column.importance is None else format_percent(column.importance)
    return sanitize_text(column.name), encoding, importance


def _format_parameter(name: str, value: Any) -> str:
    return f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"


def _align_rows(rows: Sequence[Sequence[str]]) -> list[str]:
    """Left-align the first two cells of each row, and right-align any third."""
    widths = [max(map(get_display_width, cells)) for cells in zip(*rows, strict=True)]

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - get_display_width(cell))
        return cell + padding if index < 2 else padding + cell

    return ["  ".join(pad_cell(*pair) for pair in enumerate(row)) for row in rows]


def _escape_html(text: str) -> str:
    # For renderers that ignore the CSS classes: a formula cannot span these elements.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _render_cell(tag: str, text: str, alignment: str = "left") -> str:
    return f'<{tag} style="text-align:{alignment};padding:.15em .6em">{_escape_html(text)}</{tag}>'


def _render_table(rows: Iterable[str]) -> str:
    return f'<table style="margin:.5em 0">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
