//! Turns a frame or column of calibrators into the model that each row gets.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use polars::prelude::*;

use crate::calibration::Error;
use crate::calibration::kinds::calibrator::{Calibrator, Width};
use crate::calibration::kinds::codec;
use crate::calibration::predict::merge::Merge;
use crate::calibration::predict::models::Model;
use crate::calibration::predict::predictor::Predictor;
use crate::plugin::input::calibrators::{Signature, payloads};
use crate::plugin::input::keys::Keys;
use crate::plugin::input::names;
use crate::plugin::input::nested::flatten;
use crate::plugin::predict::cache::Cache;

/// By the hashes of the payload and of the recipe, and the number of folds.
static PREDICTORS: LazyLock<Cache<(u64, u64, usize), Predictor>> = LazyLock::new(Cache::new);
/// By the token of the expression's frame and the hash of the recipe.
static FRAMES: LazyLock<Cache<(u128, u64), Library>> = LazyLock::new(Cache::new);

const NO_MODEL: usize = usize::MAX;

/// Decodes a payload that sits in a struct of the given signature.
pub fn open(payload: &codec::Verified, signature: &Signature) -> PolarsResult<Calibrator> {
    let calibrator = Some(payload.decode()?).filter(|found| found.map.kind() == signature.kind);
    let calibrator = calibrator.and_then(|found| found.with_classes(&signature.classes));
    Ok(calibrator
        .ok_or(Error::Damaged("its kind or classes are not those of the fields beside it"))?)
}

/// All that decides which predictor a payload becomes.
#[derive(Hash)]
pub struct Recipe {
    pub signature: Signature,
    pub merge: Merge,
    pub cross: bool,
}

impl Recipe {
    fn id(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

pub struct Library {
    /// Sorted; empty without folds.
    pub folds: Vec<String>,
    /// For each fold and score column, the widths that its calibrators have.
    pub widths: Vec<BTreeSet<Width>>,
    predictors: Vec<Arc<Predictor>>,
    /// Where the model of each key of a frame, or of each row of a column, starts.
    starts: Vec<usize>,
    keys: Option<Keys>,
}

impl Library {
    fn new(folds: Vec<String>, recipe: &Recipe) -> Self {
        let columns = folds.len().max(1) * recipe.signature.classes.len().max(1);
        let widths = vec![BTreeSet::new(); columns];
        Self { folds, widths, predictors: Vec::new(), starts: Vec::new(), keys: None }
    }

    /// Adds a model from a payload for each fold, and gives its start, unless a payload is missing.
    fn add(&mut self, payloads: &[Option<&[u8]>], recipe: &Recipe, id: u64) -> PolarsResult<usize> {
        let start = self.predictors.len();
        for payload in payloads.iter().flatten() {
            let payload = codec::verify(payload)?;
            let build = || {
                Ok(Predictor::new(open(&payload, &recipe.signature)?, recipe.merge, payloads.len()))
            };
            self.predictors.push(PREDICTORS.get_or_build(
                (payload.checksum, id, payloads.len()),
                build,
                Predictor::size,
            )?);
        }
        if payloads.contains(&None) {
            self.predictors.truncate(start);
            return Ok(NO_MODEL);
        }
        let widths = self.predictors[start..].iter().flat_map(|predictor| &predictor.widths);
        self.widths.iter_mut().zip(widths).for_each(|(seen, &width)| _ = seen.insert(width));
        Ok(start)
    }

    /// The library of a frame, if it is at hand.
    pub fn peek(token: u128, recipe: &Recipe) -> Option<Arc<Self>> {
        FRAMES.get(&(token, recipe.id()))
    }

    /// From a struct of the calibrator, the fold if there are folds, and the keys.
    pub fn of_frame(
        token: u128,
        frame: impl FnOnce() -> PolarsResult<Series>,
        recipe: &Recipe,
    ) -> PolarsResult<Arc<Self>> {
        let build = || Self::read_frame(&frame()?, recipe);
        let size = |library: &Self| {
            library.predictors.iter().map(|predictor| predictor.size()).sum::<usize>()
                + 64 * library.starts.len()
                + 512
        };
        FRAMES.get_or_build((token, recipe.id()), build, size)
    }

    fn read_frame(frame: &Series, recipe: &Recipe) -> PolarsResult<Self> {
        let columns = frame.struct_()?.fields_as_series();
        let key_columns = &columns[1 + usize::from(recipe.cross)..];
        let (keys, key_of) = Keys::new(key_columns, frame.len())?;
        let (folds, fold_of) = match recipe.cross {
            true => number_folds(&columns[1])?,
            false => (Vec::new(), vec![0; frame.len()]),
        };
        if recipe.cross {
            check_fold_count(&folds)?;
        }
        let width = folds.len().max(1);
        let count = key_of.iter().max().map_or(0, |&last| last as usize + 1);
        polars_ensure!(
            count * width <= 64 * frame.len() + (1 << 20),
            ComputeError: "{:?} has {width} folds, and most keys lack most of them; pass the column \
            that names the folds as `fold`", columns[1].name()
        );

        let payloads = payloads(&columns[0])?;
        let mut grid = vec![None; count * width];
        for (row, payload) in payloads.iter().enumerate() {
            if grid[key_of[row] as usize * width + fold_of[row]].replace(payload).is_some() {
                return Err(duplicate(&columns[1..], row, key_columns.is_empty()));
            }
        }
        let (mut library, id) = (Self::new(folds, recipe), recipe.id());
        for model in grid.chunks(width) {
            let model: Vec<_> = model.iter().map(|payload| payload.flatten()).collect();
            let start = library.add(&model, recipe, id)?;
            library.starts.push(start);
        }
        Ok(Self { keys: Some(keys), ..library })
    }

    /// From a calibrator in each row. Rows that share a payload have it at the same address.
    pub fn of_column(calibrators: &Series, recipe: &Recipe) -> PolarsResult<Self> {
        let (mut library, id) = (Self::new(Vec::new(), recipe), recipe.id());
        let mut seen = HashMap::default();
        library.starts.reserve(calibrators.len());
        for payload in payloads(calibrators)?.iter() {
            let start = match seen.get(&address(payload)) {
                Some(&start) => start,
                None => {
                    *seen.entry(address(payload)).or_insert(library.add(&[payload], recipe, id)?)
                }
            };
            library.starts.push(start);
        }
        Ok(library)
    }

    /// From a list of folds and their calibrators in each row. The fields are at `(fold, calibrator)`.
    /// Unless `may_lack` folds, each must occur in some row.
    pub fn of_fold_lists(
        lists: &Series,
        fields: (usize, usize),
        folds: &[String],
        may_lack: bool,
        recipe: &Recipe,
    ) -> PolarsResult<Self> {
        // A masked list can keep its items.
        let flat = flatten(&lists.drop_nulls())?;
        let columns = flat.values.struct_()?.fields_as_series();
        let (found, fold_of) = number_folds(&columns[fields.0])?;
        let places: Vec<usize> =
            found.iter().filter_map(|name| folds.iter().position(|fold| fold == name)).collect();
        if places.len() < found.len() || !(may_lack || found.is_empty()) {
            names::positions("folds", folds, &found)?;
        }
        let payloads = payloads(&columns[fields.1])?;
        let mut entries = fold_of.into_iter().map(|fold| places[fold]).zip(payloads.iter());

        let (mut library, id) = (Self::new(folds.to_vec(), recipe), recipe.id());
        let mut seen: HashMap<Vec<_>, usize> = HashMap::default();
        let mut rows = flat.offsets.windows(2);
        for valid in lists.is_not_null().no_null_iter() {
            let row = if valid { rows.next() } else { None }.unwrap_or(&[0, 0]);
            let mut model = vec![None; folds.len()];
            for (at, (fold, payload)) in (row[0]..row[1]).zip(&mut entries) {
                if model[fold].replace(payload).is_some() {
                    return Err(duplicate(&columns[fields.0..=fields.0], at, true));
                }
            }
            let model: Vec<_> = model.into_iter().map(Option::flatten).collect();
            let addresses: Vec<_> = model.iter().copied().map(address).collect();
            let start = match seen.get(&addresses) {
                Some(&start) => start,
                None => *seen.entry(addresses).or_insert(library.add(&model, recipe, id)?),
            };
            library.starts.push(start);
        }
        Ok(library)
    }

    fn model(&self, entry: usize) -> &Model {
        let predictors = self.starts.get(entry).and_then(|&start| self.predictors.get(start..));
        predictors
            .and_then(|predictors| predictors.get(..self.folds.len().max(1)))
            .unwrap_or_default()
    }

    /// Any one of its models.
    pub fn any(&self) -> Option<&Model> {
        self.predictors.get(..self.folds.len().max(1))
    }

    /// The model of each of the rows, or just one if it is the same for them all. A row that
    /// has none gets an empty one.
    pub fn models(&self, keys: &[Series], rows: &Range<usize>) -> PolarsResult<Vec<&Model>> {
        Ok(match &self.keys {
            Some(known) if !known.is_empty() => known
                .find(keys, rows.len())?
                .into_iter()
                .map(|key| self.model(key as usize))
                .collect(),
            _ if self.starts.len() <= 1 => vec![self.model(0)],
            _ if self.starts[rows.clone()]
                .iter()
                .all(|&start| start == self.starts[rows.start]) =>
            {
                vec![self.model(rows.start)]
            }
            _ => rows.clone().map(|row| self.model(row)).collect(),
        })
    }
}

fn address(payload: Option<&[u8]>) -> Option<(usize, usize)> {
    payload.map(|bytes| (bytes.as_ptr().addr(), bytes.len()))
}

/// The sorted names in a fold column, and each row's position among them.
fn number_folds(column: &Series) -> PolarsResult<(Vec<String>, Vec<usize>)> {
    polars_ensure!(
        !column.has_nulls(),
        ComputeError: "fold {:?} is null for {} calibrator(s); drop the rows that are in no fold",
        column.name(), column.null_count()
    );
    crate::plugin::input::keys::check_dtype(&column.field())?;
    let text = column.cast(&DataType::String)?;
    let distinct = text.str()?.unique()?;
    let mut folds: Vec<String> = distinct.no_null_iter().map(names::fold_name).collect();
    names::sort(&mut folds);
    folds.dedup();
    let index: HashMap<&String, usize> = folds.iter().zip(0..).collect();
    let positions: HashMap<&str, usize> =
        distinct.no_null_iter().map(|name| (name, index[&names::fold_name(name)])).collect();
    let rows = text.str()?.no_null_iter().map(|name| positions[name]).collect();
    Ok((folds, rows))
}

pub fn check_fold_count(folds: &[String]) -> PolarsResult<()> {
    polars_ensure!(
        folds.len() >= 2,
        ComputeError: "cross prediction needs at least two folds, found {}; use `predict` for a \
        single calibrator", names::quoted(folds)
    );
    Ok(())
}

fn duplicate(columns: &[Series], row: usize, lacks_keys: bool) -> PolarsError {
    let value = |column: &Series| {
        let value = column.str_value(row).unwrap_or_default();
        format!("{:?} = {value:?}", column.name())
    };
    let place = match columns {
        [] => String::new(),
        _ => format!(" for the duplicate key {}", names::listing(columns.iter().map(value))),
    };
    let fix = if lacks_keys {
        "name their key columns with `by=`"
    } else {
        "add the columns that tell them apart to `by=`"
    };
    polars_err!(ComputeError: "there are several calibrators{place}; {fix}, or keep just one")
}
