//! Each row's favourite: the class with the highest probability, of which the first wins a tie.

use std::hint::select_unpredictable;

/// The favourite's probability in each row, and whether it is right.
pub fn of_classes(probabilities: &[&[f64]], labels: &[u32]) -> (Vec<f64>, Vec<bool>) {
    let mut tops = probabilities[0].to_vec();
    let mut are_right = Vec::from_iter(labels.iter().map(|&label| label == 0));
    for (class, column) in (1..).zip(&probabilities[1..]) {
        let rows = tops.iter_mut().zip(&mut are_right).zip(column.iter().zip(labels));
        for ((top, is_right), (&probability, &label)) in rows {
            *is_right = select_unpredictable(probability > *top, label == class, *is_right);
            *top = select_unpredictable(probability > *top, probability, *top);
        }
    }
    (tops, are_right)
}

/// Finds the favourites from the probabilities of an event. The non-event is the first class.
pub fn of_events(probabilities: &[f64], events: &[bool]) -> (Vec<f64>, Vec<bool>) {
    let row = |(&p, &event): (&f64, &bool)| (p.max(1.0 - p), event == (p > 0.5));
    probabilities.iter().zip(events).map(row).unzip()
}
