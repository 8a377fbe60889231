//! The search in many tables: a block of rows goes down their trees one level at a time, with one
//! vector compare for each node, and fetches the next while the other rows take their turn.

use super::{BLOCK, Ranks, Simd, fetching, prefetch};

/// The last edge under each of eight children, or in a leaf eight edges. NaN pads them, and no
/// score reaches it.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
struct Node([f64; 8]);

/// The children of node `i` are `8 i + 1` to `8 i + 8`.
#[derive(Debug)]
pub struct Tree {
    nodes: Box<[Node]>,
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
        let depth = edges.len().max(1).ilog2() / 3 + 1;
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
        Self { nodes: nodes.into(), edges: edges.len() as u32, depth }
    }

    pub fn edges(&self) -> &[f64] {
        &self.padded_edges()[..self.edges as usize]
    }

    /// The edges, and then at least eight NaN.
    pub fn padded_edges(&self) -> &[f64] {
        let leaves = &self.nodes[above(self.depth - 1) as usize..];
        // SAFETY: a node is eight floats, without padding.
        unsafe { std::slice::from_raw_parts(leaves.as_ptr().cast(), 8 * leaves.len()) }
    }
}

#[inline(always)]
pub fn rank<'a>(
    simd: impl Simd,
    tree: impl Fn(usize) -> &'a Tree,
    scores: &[f64],
    streams: &[*const f64],
    ranks: &mut Ranks,
) {
    let rows = scores.len().min(BLOCK);
    let (mut roots, mut depths) = ([std::ptr::null::<Node>(); BLOCK], [0; BLOCK]);
    for row in 0..rows {
        let tree = tree(row);
        (roots[row], depths[row]) = (tree.nodes.as_ptr(), tree.depth);
        prefetch(roots[row]);
    }
    let (least, most) =
        depths[..rows].iter().fold((u32::MAX, 0), |(a, b), &depth| (a.min(depth), b.max(depth)));

    // Levels count up from the leaves, so that shallow trees join in later and all end together.
    let (mut at, scores) = ([0u32; BLOCK], &scores[..rows]);
    for level in (0..most).rev() {
        let mut descend = {
            #[inline(always)]
            |row: usize| {
                // SAFETY: a row takes one step for each level of its tree, and NaN stands for the
                // last child with edges and any after it, so each step but the last ends on a node.
                let node = unsafe { &*roots[row].add(at[row] as usize) };
                at[row] = 8 * at[row] + 1 + simd.count(&node.0, scores[row]);
                if level > 0 {
                    prefetch(roots[row].wrapping_add(at[row] as usize));
                }
            }
        };
        if level == 0 {
            fetching(streams, rows, descend);
        } else if level < least {
            for row in 0..rows {
                descend(row);
            }
        } else {
            // Without a branch, which the mix of depths would mispredict.
            let (mut deep, mut count) = ([0; BLOCK], 0);
            for (row, &depth) in depths[..rows].iter().enumerate() {
                deep[count] = row as u16;
                count += usize::from(level < depth);
            }
            for &row in &deep[..count] {
                descend(row.into());
            }
        }
    }
    for row in 0..rows {
        ranks[row] = at[row] - above(depths[row]);
    }
}
