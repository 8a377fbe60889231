//! The search in many tables: a group of rows goes down their trees one level at a time, with one
//! vector compare for each node, and fetches the next while the other rows take their turn.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::arena::{Arena, Slab};
use super::block::nan_rows;
use super::portable::Portable;
use super::simd::{Simd, prefetch};

/// The most rows that descend together: few enough for their nodes to stay in the first cache.
pub const GROUP: usize = 128;

/// No root is a leaf, so every row takes a first step and a last one.
const MIN_DEPTH: u32 = 2;

/// A node holds the last edge under each of its eight children, and a leaf holds eight edges. Both
/// are padded with NaN, which no score reaches.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
struct Node([f64; 8]);

const _: () = assert!(size_of::<Node>() == size_of::<[f64; 8]>());

/// The children of node `i` are `8 i + 1` to `8 i + 8`, and a step goes to the one that
/// follows the edges which the score has reached.
///
/// Invariant: `depth` is at least [`MIN_DEPTH`]. For any score, fewer than `depth` steps from the
/// root end on a node, and `depth` steps end on `above(depth) + rank` with `rank <= edges`.
#[derive(Debug)]
pub struct Tree {
    nodes: Slab<Node>,
    edges: u32,
    depth: u32,
}

/// The number of nodes above a level: 0, 1, 9, 73 and so on.
fn above(level: u32) -> u32 {
    0o11111111111 >> (3 * (11 - level)).min(31)
}

impl Tree {
    pub fn new(edges: &[f64]) -> Self {
        assert!(edges.len() < 1 << 30, "a payload holds fewer steps");
        let depth = (edges.len().max(1).ilog2() / 3 + 1).max(MIN_DEPTH);
        let level = |level: u32| {
            let stride = 1 << (3 * (depth - 1 - level));
            let nodes = if stride == 1 { edges.len() / 8 + 2 } else { 1 << (3 * level) };
            let edge = move |child: usize| {
                edges.get((child + 1) * stride - 1).copied().unwrap_or(f64::NAN)
            };
            (0..nodes).map(move |node| Node(std::array::from_fn(|child| edge(8 * node + child))))
        };
        let mut nodes = Vec::with_capacity(above(depth - 1) as usize + edges.len() / 8 + 2);
        nodes.extend((0..depth).flat_map(level));
        let tree = Self { nodes: nodes.into(), edges: edges.len() as u32, depth };
        tree.assert_closed();
        tree
    }

    /// Checks the invariant on the path of +inf. That path bounds every other: no score passes more
    /// edges of a node, and the children of an earlier node come no later than this one's first.
    fn assert_closed(&self) {
        let step =
            |at: usize, _| 8 * at + 1 + Portable.count(&self.nodes[at].0, f64::INFINITY) as usize;
        let end = (0..self.depth).fold(0, step);
        assert!(self.depth >= MIN_DEPTH && end <= (above(self.depth) + self.edges) as usize);
    }

    pub fn move_to(&mut self, arena: &mut Arena) {
        arena.take(&mut self.nodes);
    }

    pub fn edges(&self) -> &[f64] {
        &self.padded_edges()[..self.edges as usize]
    }

    /// Returns the edges, followed by at least eight NaN.
    pub fn padded_edges(&self) -> &[f64] {
        let leaves = &self.nodes[above(self.depth - 1) as usize..];
        // SAFETY: a node is eight floats, without padding.
        unsafe { std::slice::from_raw_parts(leaves.as_ptr().cast(), 8 * leaves.len()) }
    }
}

/// All that a search needs of a table, in few enough bytes for many to stay in cache.
#[derive(Debug, Clone, Copy)]
pub struct TreeView<'a, E> {
    root: NonNull<Node>,
    /// The entries, moved back by `above(depth)` so that the end of a path indexes them.
    entries: *const E,
    edges: u32,
    depth: u32,
    table: PhantomData<(&'a Tree, &'a [E])>,
}

// SAFETY: it is a shared reference to a table.
unsafe impl<E: Sync> Send for TreeView<'_, E> {}
// SAFETY: it is a shared reference to a table.
unsafe impl<E: Sync> Sync for TreeView<'_, E> {}

impl<'a, E: Copy> TreeView<'a, E> {
    /// There must be an entry for each rank, and then one for NaN.
    #[inline(always)]
    pub(super) fn new(tree: &'a Tree, entries: &'a [E]) -> Self {
        assert!(entries.len() == tree.edges as usize + 2);
        let root = NonNull::from(&*tree.nodes).cast();
        let entries = entries.as_ptr().wrapping_sub(above(tree.depth) as usize);
        Self { root, entries, edges: tree.edges, depth: tree.depth, table: PhantomData }
    }

    /// Gives the entry at the end of a path.
    ///
    /// # Safety
    ///
    /// `entries` must come from a view for which `end - above(depth)` is within `0..=edges + 1`.
    #[inline(always)]
    unsafe fn entry(entries: *const E, end: u32) -> &'a E {
        // SAFETY: `new` moved the pointer back by `above(depth)` from `edges + 2` entries.
        unsafe { &*entries.wrapping_add(end as usize) }
    }

    /// Counts the nodes that [`Tree::new`] made.
    fn nodes(self) -> u32 {
        above(self.depth - 1) + self.edges / 8 + 2
    }

    /// Finds the entry of each of up to [`GROUP`] scores in its row's table, and prefetches it.
    #[inline(always)]
    pub(super) fn find<R>(
        simd: impl Simd,
        tables: &[R],
        view: impl Fn(&R) -> Self,
        scores: &[f64],
        found: &mut [&'a E; GROUP],
    ) {
        let rows = scores.len().min(GROUP);
        let tables = &tables[..rows];
        let (mut roots, mut entries) = ([NonNull::dangling(); GROUP], [std::ptr::null(); GROUP]);
        let (mut at, mut depths, scores) = ([0u32; GROUP], [0; GROUP], &scores[..rows]);
        let child = {
            #[inline(always)]
            |row: usize, root: NonNull<Node>, at: u32, score: f64| {
                debug_assert!(view(&tables[row]).root == root && at < view(&tables[row]).nodes());
                // SAFETY: the loops below call this `depth` times for a row: once from the root,
                // once for each `needed` in `3..=depth`, and once at the end. So `at` is fewer than
                // `depth` steps from the root, which by the invariant of `Tree` is a node.
                let node = unsafe { root.add(at as usize).as_ref() };
                8 * at + 1 + simd.count(&node.0, score)
            }
        };
        let descend = {
            #[inline(always)]
            |row: usize, root: NonNull<Node>, at: &mut u32, score: f64| {
                *at = child(row, root, *at, score);
                prefetch(root.as_ptr().wrapping_add(*at as usize));
            }
        };

        (0..rows).step_by(8).for_each(|row| prefetch(scores.as_ptr().wrapping_add(row + GROUP)));
        for row in 0..rows {
            let view = view(&tables[row]);
            (roots[row], entries[row], depths[row]) = (view.root, view.entries, view.depth);
            at[row] = 0;
            descend(row, view.root, &mut at[row], scores[row]);
        }
        let range = |(least, most): (u32, u32), &depth| (least.min(depth), most.max(depth));
        let (least, most) = depths[..rows].iter().fold((u32::MAX, 0), range);
        // Deep trees go first, so that all reach their leaves together.
        for needed in (MIN_DEPTH + 1..=most).rev() {
            if needed <= least {
                for row in 0..rows {
                    descend(row, roots[row], &mut at[row], scores[row]);
                }
                continue;
            }
            // The deep rows are listed without a branch, which the mix of depths would mispredict.
            let (mut deep, mut count) = ([0; GROUP], 0);
            for (row, &depth) in depths[..rows].iter().enumerate() {
                deep[count % GROUP] = row;
                count += usize::from(needed <= depth);
            }
            for &row in &deep[..count] {
                descend(row, roots[row], &mut at[row], scores[row]);
            }
        }
        for row in 0..rows {
            let leaf_child = child(row, roots[row], at[row], scores[row]);
            debug_assert!(
                (0..=view(&tables[row]).edges).contains(&(leaf_child - above(depths[row])))
            );
            // SAFETY: that was the row's last step, so by the invariant of `Tree` it ended at most
            // `edges` past `above(depth)`.
            found[row] = unsafe { Self::entry(entries[row], leaf_child) };
            prefetch(found[row]);
        }
        for row in nan_rows(scores) {
            let Self { entries, edges, depth, .. } = view(&tables[row]);
            // SAFETY: all three fields are of one view, and the rank is `edges + 1`.
            found[row] = unsafe { Self::entry(entries, above(depth) + edges + 1) };
        }
    }
}
