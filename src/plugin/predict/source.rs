//! How an input holds its calibrators.

use polars::prelude::*;
use serde_bytes::ByteBuf;

use super::frame::Header;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::{keys, names};
use crate::plugin::unpack;

pub enum Layout {
    /// With its token, unless the frame is lazy and not yet known.
    Frame(Option<u128>),
    Column,
    /// A list of structs in each row, with the positions of the fold and calibrator fields.
    FoldLists(usize, usize),
}

pub struct Source {
    pub layout: Layout,
    pub signature: Signature,
    pub has_text_folds: bool,
}

impl Source {
    pub fn of(
        input: &Field,
        header: Option<&ByteBuf>,
        fold: Option<&str>,
        keys: &[Field],
    ) -> PolarsResult<Self> {
        match (header, fold) {
            (Some(header), _) => {
                let Header { token, fields } = unpack(header)?;
                let known = &fields[1 + usize::from(fold.is_some())..];
                keys.iter()
                    .zip(known)
                    .try_for_each(|(key, known)| keys::check_match(key, known))?;
                let has_text_folds = fold.is_some() && names::is_text(&fields[1].dtype);
                Ok(Self {
                    layout: Layout::Frame(token),
                    signature: Signature::of(&fields[0])?,
                    has_text_folds,
                })
            }
            (None, None) => Ok(Self {
                layout: Layout::Column,
                signature: Signature::of(input)?,
                has_text_folds: false,
            }),
            (None, Some(fold)) => Self::of_fold_lists(input, fold),
        }
    }

    fn of_fold_lists(input: &Field, fold: &str) -> PolarsResult<Self> {
        let fields = match input.dtype.inner_dtype() {
            Some(DataType::Struct(fields)) if input.dtype.is_list() => &fields[..],
            _ => &[],
        };
        let calibrators = fields
            .iter()
            .enumerate()
            .filter_map(|(at, field)| Some((at, Signature::of(field).ok()?)));
        match (
            fields.iter().position(|field| field.name == fold),
            &calibrators.collect::<Vec<_>>()[..],
        ) {
            (Some(fold), [(at, signature)]) => Ok(Self {
                layout: Layout::FoldLists(fold, *at),
                signature: signature.clone(),
                has_text_folds: names::is_text(&fields[fold].dtype),
            }),
            _ => polars_bail!(
                SchemaMismatch: "{:?} has dtype {:?}, but the calibrators of all folds are needed in \
                each row; pass a DataFrame or LazyFrame, or a column of \
                `pl.struct({fold:?}, \"calibrator\").implode()`", input.name, input.dtype
            ),
        }
    }
}
