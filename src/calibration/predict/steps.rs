//! A calibrator as a table that survives text formats and other languages.

use super::entry::stretched;
use super::line::Line;
use crate::calibration::fit::steps::Span;
use crate::calibration::width::Width;

#[derive(Debug, Clone, Copy)]
pub struct StepRow {
    /// It starts at a finite score of the calibrator's width, and holds the estimate throughout.
    pub span: Span,
    /// The default estimate at its start, or NaN if the table alone gives none.
    pub value: f64,
}

/// Turns the lines of one table into steps over scores of this `width`.
pub fn of_lines(lines: &[Line], width: Width) -> Vec<StepRow> {
    let mut steps: Vec<StepRow> = Vec::with_capacity(lines.len());
    for (at, line) in lines.iter().enumerate() {
        let Some(from) = width.first_from(line.span.from) else { continue };
        // No score of this width falls in the step before.
        steps.pop_if(|last| last.span.from == from);
        let last = lines.get(at + 1).map_or(from, |next| next.span.from.next_down().max(from));
        let (mut span, value) = (Span { from, ..line.span }, line.at(from));
        for reached in [value, line.at(last)] {
            [span.lower, span.upper, _] = stretched([span.lower, span.upper, reached]);
        }
        steps.push(StepRow { span, value });
    }
    steps
}
