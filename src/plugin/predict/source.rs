//! How an input holds its calibrators.

use polars::prelude::*;
use serde_bytes::ByteBuf;

use super::frame::Header;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::keys;
use crate::plugin::unpack;

pub enum Source {
    Frame {
        token: u128,
    },
    Column,
    /// A list of structs in each row, with the positions of the fold and calibrator fields.
    FoldLists(usize, usize),
}

impl Source {
    pub fn of(
        input: &Field,
        header: Option<&ByteBuf>,
        fold: Option<&str>,
        keys: &[Field],
    ) -> PolarsResult<(Self, Signature)> {
        match (header, fold) {
            (Some(header), _) => {
                let Header { token, fields } = unpack(header)?;
                let known = &fields[1 + usize::from(fold.is_some())..];
                keys.iter()
                    .zip(known)
                    .try_for_each(|(key, known)| keys::check_match(key, known))?;
                Ok((Self::Frame { token }, Signature::of(&fields[0])?))
            }
            (None, None) => Ok((Self::Column, Signature::of(input)?)),
            (None, Some(fold)) => {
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
                    (Some(fold), [(at, signature)]) => {
                        Ok((Self::FoldLists(fold, *at), signature.clone()))
                    }
                    _ => polars_bail!(
                        SchemaMismatch: "{:?} has dtype {:?}, but the calibrators of all folds are \
                        needed in each row; pass a DataFrame, or a column of \
                        `pl.struct({fold:?}, \"calibrator\").implode()`", input.name, input.dtype
                    ),
                }
            }
        }
    }
}
