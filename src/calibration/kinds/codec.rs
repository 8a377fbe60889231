//! The stored form of a calibrator, as `docs/format.md` describes it.

use xxhash_rust::xxh3::xxh3_64;

use crate::calibration::Error;
use crate::calibration::Result;
use crate::calibration::fit::steps::{Bounds, Staircase, Step};
use crate::calibration::kinds::calibrator::{Calibrator, Kind, Map, Width};
use crate::calibration::kinds::isotonic::Isotonic;
use crate::calibration::kinds::platt::Platt;
use crate::calibration::kinds::regression::Regression;

const MAGIC: &[u8; 4] = b"VNAB";
pub const VERSION: u16 = 1;
/// Arrow and Parquet give a value's length as an `i32`.
const MAX_SIZE: usize = i32::MAX as usize;

pub fn encode(calibrator: &Calibrator) -> Result<Vec<u8>> {
    encode_within(calibrator, MAX_SIZE)
}

fn encode_within(calibrator: &Calibrator, limit: usize) -> Result<Vec<u8>> {
    let mut size = size_of::<u64>();
    write(calibrator, &mut |bytes| size += bytes.len());
    if size > limit {
        return Err(Error::TooLarge { size, limit });
    }
    let mut payload = Vec::with_capacity(size);
    write(calibrator, &mut |bytes| payload.extend_from_slice(bytes));
    payload.extend(xxh3_64(&payload).to_le_bytes());
    Ok(payload)
}

fn write(calibrator: &Calibrator, put: &mut impl FnMut(&[u8])) {
    let length = |length: usize| (length as u32).to_le_bytes();
    put(MAGIC);
    put(&VERSION.to_le_bytes());
    put(&[calibrator.map.kind() as u8]);
    put(&length(calibrator.widths.len()));
    calibrator.widths.iter().for_each(|&width| put(&[width as u8]));
    for class in &calibrator.classes {
        put(&length(class.len()));
        put(class.as_bytes());
    }
    let (numbers, knots): (&[f64], _) = match &calibrator.map {
        Map::Regression(r) => (&[r.a, r.b], None),
        Map::Platt(p) => (&[p.centre, p.radius, p.slope, p.intercept], None),
        Map::Isotonic(isotonic) => (&[], Some(&isotonic.knots)),
        _ => (&[], None),
    };
    numbers.iter().for_each(|number| put(&number.to_le_bytes()));
    let tables = calibrator.map.tables().iter();
    for steps in tables.flat_map(|bounds| [&bounds.lower.0, &bounds.upper.0]).chain(knots) {
        put(&length(steps.len()));
        for step in steps {
            put(&step.from.to_le_bytes());
            put(&step.value.to_le_bytes());
        }
    }
}

/// A payload of a known format whose checksum holds.
pub struct Verified<'a> {
    body: &'a [u8],
    pub checksum: u64,
}

pub fn verify(payload: &[u8]) -> Result<Verified<'_>> {
    let mut reader = Reader(payload);
    ensure(&reader.array()? == MAGIC, "it does not start with the magic number")?;
    match u16::from_le_bytes(reader.array()?) {
        VERSION => {}
        0 => return Err(Error::Damaged("there is no format version 0")),
        newer => return Err(Error::NewerFormat(newer)),
    }
    let (body, checksum) = reader.0.split_last_chunk().ok_or(TRUNCATED)?;
    let checksum = u64::from_le_bytes(*checksum);
    let checked = &payload[..payload.len() - size_of::<u64>()];
    ensure(xxh3_64(checked) == checksum, "its checksum does not match")?;
    Ok(Verified { body, checksum })
}

impl Verified<'_> {
    /// Checks everything that prediction relies on, since a checksum does not vouch for the writer.
    pub fn decode(&self) -> Result<Calibrator> {
        let mut reader = Reader(self.body);
        let [tag] = reader.array()?;
        let kind = Kind::ALL.into_iter().find(|&kind| kind as u8 == tag);
        let kind = kind.ok_or(Error::Damaged("its kind is unknown"))?;
        let widths: Vec<Width> = reader.list(1)?.iter().map(width).collect::<Result<_>>()?;
        let columns = if kind.is_multiclass() { 2..=usize::MAX } else { 1..=1 };
        ensure(columns.contains(&widths.len()), "its number of scores does not suit its kind")?;
        let names = if kind.is_multiclass() { widths.len() } else { 0 };
        let classes = (0..names).map(|_| reader.name()).collect::<Result<_>>()?;

        let mut tables =
            || (0..kind.tables(names)).map(|_| reader.probabilities()).collect::<Result<_>>();
        let map = match kind {
            Kind::OneVsOne => Map::OneVsOne(tables()?),
            Kind::OneVsRest => Map::OneVsRest(tables()?),
            Kind::Binary => Map::Binary(reader.probabilities()?),
            Kind::Regression => {
                let (a, b) = (reader.finite()?, reader.finite()?);
                Map::Regression(Regression { a, b, bounds: reader.bounds(a, b)? })
            }
            Kind::Isotonic => Map::Isotonic(Isotonic { knots: reader.steps(0.0, 1.0)? }),
            Kind::Platt => {
                let (centre, radius) = (reader.finite()?, reader.finite()?);
                ensure(radius > 0.0, "its radius is not positive")?;
                Map::Platt(Platt {
                    centre,
                    radius,
                    slope: reader.finite()?,
                    intercept: reader.finite()?,
                })
            }
        };
        ensure(reader.0.is_empty(), "it has bytes to spare")?;
        Ok(Calibrator { classes, widths, map })
    }
}

const TRUNCATED: Error = Error::Damaged("it ends too soon");

fn ensure(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(otherwise)) }
}

fn width(bits: &u8) -> Result<Width> {
    let width = Width::ALL.into_iter().find(|&width| width as u8 == *bits);
    width.ok_or(Error::Damaged("its score width is unknown"))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// A length, then that many items of `size` bytes.
    fn list(&mut self, size: usize) -> Result<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        self.0.split_off(..length.saturating_mul(size)).ok_or(TRUNCATED)
    }

    fn name(&mut self) -> Result<String> {
        let name = str::from_utf8(self.list(1)?);
        Ok(name.map_err(|_| Error::Damaged("a class name is not UTF-8"))?.to_owned())
    }

    fn finite(&mut self) -> Result<f64> {
        let number = f64::from_le_bytes(self.array()?);
        ensure(number.is_finite(), "a parameter is not finite")?;
        Ok(number)
    }

    fn steps(&mut self, low: f64, high: f64) -> Result<Vec<Step>> {
        let (numbers, _) = self.list(16)?.as_chunks();
        let step = |pair: &[[u8; 8]]| Step {
            from: f64::from_le_bytes(pair[0]),
            value: f64::from_le_bytes(pair[1]),
        };
        let steps: Vec<Step> = numbers.chunks_exact(2).map(step).collect();
        let in_range = |step: &Step| !step.from.is_nan() && (low..=high).contains(&step.value);
        ensure(!steps.is_empty() && steps.iter().all(in_range), "a step is out of range")?;
        let rising = steps.is_sorted_by(|a, b| a.from < b.from && a.value <= b.value);
        ensure(rising, "its steps are out of order")?;
        Ok(steps)
    }

    fn bounds(&mut self, low: f64, high: f64) -> Result<Bounds> {
        let (lower, upper) = (self.steps(low, high)?, self.steps(low, high)?);
        let complete = [&lower, &upper].iter().all(|steps| steps[0].from == f64::NEG_INFINITY);
        ensure(complete, "its steps do not start at -inf")?;
        let bounds = Bounds { lower: Staircase(lower), upper: Staircase(upper) };
        ensure(bounds.spans().all(|span| span.lower <= span.upper), "its bounds cross")?;
        Ok(bounds)
    }

    fn probabilities(&mut self) -> Result<Bounds> {
        let bounds = self.bounds(0.0, 1.0)?;
        let open =
            bounds.upper.0[0].value > 0.0 && bounds.lower.0.iter().all(|step| step.value < 1.0);
        ensure(open, "a bound claims certainty")?;
        Ok(bounds)
    }
}

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::calibration::kinds::binary;
    use crate::calibration::kinds::regression::{self, Moderation};
    use crate::calibration::lookup::Backend;
    use crate::calibration::predict::merge::Merge;
    use crate::calibration::predict::models::Models;
    use crate::calibration::predict::predictor::Predictor;
    use crate::calibration::predict::task::Task;
    use crate::calibration::rows::Rows;
    use crate::calibration::testing::{Sample, config};

    fn calibrators() -> impl Strategy<Value = Calibrator> {
        let samples = Sample::any(12).prop_filter("too few rows", |sample| sample.scores.len() > 2);
        (samples, prop::sample::select(&Kind::ALL)).prop_map(|(sample, kind)| {
            let rows = sample.rows();
            let finite: Vec<f64> =
                rows.scores.iter().map(|s| s.clamp(f64::MIN, f64::MAX)).collect();
            let map = match kind {
                Kind::Binary => Map::Binary(binary::fit(rows)),
                Kind::OneVsOne => Map::OneVsOne(vec![binary::fit(rows); 3]),
                Kind::OneVsRest => Map::OneVsRest(vec![binary::fit(rows); 3]),
                Kind::Regression => Map::Regression(
                    regression::fit(rows.scores, &finite, Moderation::M(1)).unwrap(),
                ),
                Kind::Isotonic => Map::Isotonic(Isotonic::fit(rows)),
                Kind::Platt => Map::Platt(Platt::fit(Rows { scores: &finite, ..rows })),
            };
            let classes = if kind.is_multiclass() {
                vec!["a".into(), "é".into(), "".into()]
            } else {
                vec![]
            };
            Calibrator { widths: vec![Width::Double; classes.len().max(1)], classes, map }
        })
    }

    fn decode(payload: &[u8]) -> Result<Calibrator> {
        verify(payload)?.decode()
    }

    fn mended(body: &[u8]) -> Vec<u8> {
        [body, &xxh3_64(body).to_le_bytes()].concat()
    }

    fn predicts_finite_values(calibrator: Calibrator) -> bool {
        let (kind, columns) = (calibrator.map.kind(), calibrator.widths.len());
        let merge = if kind == Kind::Regression { Merge::Weighted } else { Merge::Log };
        let task = Task { kind, merge, folds: 1, columns, backend: Backend::Portable };
        let model = [Predictor::new(calibrator, merge, 1).into()];
        let scores = [0.0, 0.5, f64::MAX];
        let mut out = vec![[MaybeUninit::new(f64::NAN); 3]; task.outputs()];
        let mut slices: Vec<_> = out.iter_mut().map(|column| &mut column[..]).collect();
        task.predict(Models::Shared(&model), &vec![&scores[..]; columns], &mut slices);
        // SAFETY: every value started as NaN.
        out.as_flattened().iter().all(|value| unsafe { value.assume_init() }.is_finite())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..config() })]

        #[test]
        fn round_trips(calibrator in calibrators()) {
            prop_assert_eq!(decode(&encode(&calibrator).unwrap()), Ok(calibrator));
        }

        #[test]
        fn damage_is_refused(calibrator in calibrators(), at: Index, flip in 1..=255u8) {
            let mut payload = encode(&calibrator).unwrap();
            let at = at.index(payload.len());
            prop_assert!(decode(&payload[..at]).is_err());
            payload[at] ^= flip;
            prop_assert!(decode(&payload).is_err());
        }

        #[test]
        fn damage_behind_a_mended_checksum_is_refused_or_harmless(
            calibrator in calibrators(),
            edits in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        ) {
            let mut body = encode(&calibrator).unwrap();
            body.truncate(body.len() - 8);
            let length = body.len();
            prop_assert!(decode(&mended(&body[..edits[0].0.index(length)])).is_err());
            for (at, byte) in edits {
                body[at.index(length)] = byte;
            }
            prop_assert!(decode(&mended(&body)).map_or(true, predicts_finite_values));
        }
    }

    #[test]
    fn an_oversized_payload_is_refused() {
        let map = Map::Binary(binary::fit(Rows { scores: &[1.0], events: &[true], weights: None }));
        let calibrator = Calibrator { classes: vec![], widths: vec![Width::Double], map };
        let size = encode(&calibrator).unwrap().len();
        assert!(encode_within(&calibrator, size).is_ok());
        assert_eq!(
            encode_within(&calibrator, size - 1),
            Err(Error::TooLarge { size, limit: size - 1 })
        );
    }
}
