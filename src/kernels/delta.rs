//! The gated delta rule with its short convolution, one token after another for prompt and reply alike.
//!
//! A layer's state is the convolution's last inputs as `[age][channel]`, oldest first, and then each value head's
//! memory as `[key dimension][value dimension]`. Lanes run across channels and value dimensions.

use super::InstructionSet;
use super::lanes::{LANES, Lanes, load_padded, store_partial};
use super::pool::{Disjoint, Pool};
use super::rowwise::{Activation, activate, sum_of_squares};
use std::ops::Range;

/// Added to a query's or key's squared length before it is normalized.
pub const LENGTH_EPSILON: f32 = 1e-6;
/// Above this, softplus gives its argument.
const SOFTPLUS_LINEAR: f32 = 20.0;
/// The fewest values whose convolution is worth a hand-off.
const CONVOLVE_GRAIN: usize = 256;

/// The shape of a recurrent layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delta {
    pub key_heads: usize,
    pub value_heads: usize,
    pub key_dim: usize,
    /// A multiple of [`Self::VALUE_DIM_MULTIPLE`].
    pub value_dim: usize,
    pub taps: usize,
    /// Whether value heads cycle through the key heads, as in GGUF, rather than sharing each with their neighbours.
    pub cycled: bool,
}

impl Delta {
    pub const VALUE_DIM_MULTIPLE: usize = LANES;

    /// The width of a row of queries, keys and values.
    pub fn channels(self) -> usize {
        2 * self.key_width() + self.value_width()
    }

    pub fn key_width(self) -> usize {
        self.key_heads * self.key_dim
    }

    pub fn value_width(self) -> usize {
        self.value_heads * self.value_dim
    }

    pub fn history_len(self) -> usize {
        (self.taps - 1) * self.channels()
    }

    pub fn state_len(self) -> usize {
        self.history_len() + self.key_dim * self.value_width()
    }

    pub fn key_head(self, value_head: usize) -> usize {
        if self.cycled { value_head % self.key_heads } else { value_head / (self.value_heads / self.key_heads) }
    }

    /// Convolves `rows` in place with `filter`, `[tap][channel]`, applies SiLU, and normalizes the queries and keys.
    pub fn convolve(self, set: InstructionSet, pool: &mut Pool, filter: &[f32], state: &mut [f32], rows: &mut [f32]) {
        let count = rows.len() / self.channels();
        let history = Disjoint::new(&mut state[..self.history_len()]);
        let rows = Disjoint::new(rows);
        let grain = CONVOLVE_GRAIN.div_ceil(count * self.key_dim);
        pool.run(2 * self.key_heads + self.value_heads, grain, |heads| {
            for head in heads {
                let channels = self.channels_of(head);
                for row in 0..count {
                    let start = row * self.channels() + channels.start;
                    // SAFETY: a head's channels, in the rows and in the history, go to the thread that has the head.
                    let x = unsafe { rows.slice(start..start + channels.len()) };
                    with_lanes!(set, |l| {
                        // SAFETY: as above.
                        unsafe { self.convolve_head(l, filter, &history, channels.start, x) };
                        if head < 2 * self.key_heads {
                            normalize(l, x);
                        }
                    });
                }
            }
        });
    }

    /// The channels of a head, counted over the queries', the keys' and the values'.
    fn channels_of(self, head: usize) -> Range<usize> {
        let Some(value_head) = head.checked_sub(2 * self.key_heads) else {
            return head * self.key_dim..(head + 1) * self.key_dim;
        };
        let start = 2 * self.key_width() + value_head * self.value_dim;
        start..start + self.value_dim
    }

    /// `x` is one row's channels from `first` on.
    ///
    /// # Safety
    /// No other thread may use these channels of `history`.
    #[inline(always)]
    unsafe fn convolve_head<L: Lanes>(
        self,
        l: L,
        filter: &[f32],
        history: &Disjoint<f32>,
        first: usize,
        x: &mut [f32],
    ) {
        for (index, x) in x.chunks_mut(L::WIDTH).enumerate() {
            let place = |tap: usize| tap * self.channels() + first + index * L::WIDTH;
            let mut newer = load_padded(l, x);
            let mut total = l.splat(0.0);
            for tap in (0..self.taps).rev() {
                total = l.fma(newer, load_padded(l, &filter[place(tap)..]), total);
                if tap > 0 {
                    // SAFETY: as the caller promises.
                    let slot = unsafe { history.slice(place(tap - 1)..place(tap - 1) + x.len()) };
                    let older = load_padded(l, slot);
                    store_partial(l, newer, slot);
                    newer = older;
                }
            }
            store_partial(l, activate(l, Activation::Silu, total), x);
        }
    }

    /// Feeds convolved `rows` through the memories. `gates` is asked with a row and a value head.
    pub fn recur(
        self,
        set: InstructionSet,
        pool: &mut Pool,
        state: &mut [f32],
        rows: &[f32],
        gates: impl Fn(usize, usize) -> Gates + Sync,
        out: &mut [f32],
    ) {
        let out = Disjoint::new(out);
        let key_width = self.key_width();
        pool.each(&mut state[self.history_len()..], self.key_dim * self.value_dim, 1, |head, memory| {
            for (index, row) in rows.chunks_exact(self.channels()).enumerate() {
                let start = index * self.value_width() + head * self.value_dim;
                // SAFETY: a head's columns are written by the thread that has the head.
                let out = unsafe { out.slice(start..start + self.value_dim) };
                let key_at = self.key_head(head) * self.key_dim;
                let Gates { decay, strength } = gates(index, head);
                let token = Token {
                    query: &row[key_at..][..self.key_dim],
                    key: &row[key_width + key_at..][..self.key_dim],
                    value: &row[2 * key_width + head * self.value_dim..][..self.value_dim],
                    decay,
                    strength,
                };
                with_lanes!(set, |l| token.feed(l, memory, out));
            }
        });
    }
}

#[inline(always)]
fn normalize<L: Lanes>(l: L, head: &mut [f32]) {
    let inverse = 1.0 / (sum_of_squares(l, head) + LENGTH_EPSILON).sqrt();
    for x in head {
        *x *= inverse;
    }
}

/// How one token changes one head's memory.
pub struct Gates {
    /// The share of the old memory that stays.
    decay: f32,
    /// How strongly the token is written.
    strength: f32,
}

impl Gates {
    /// From a head's raw gates `a` and `b`. `rate` is negative.
    pub fn new(a: f32, b: f32, rate: f32, bias: f32) -> Self {
        let biased = a + bias;
        let softplus = if biased > SOFTPLUS_LINEAR { biased } else { libm::log1pf(libm::expf(biased)) };
        Self { decay: libm::expf(rate * softplus), strength: 1.0 / (1.0 + libm::expf(-b)) }
    }
}

/// One token's part in one value head.
struct Token<'a> {
    query: &'a [f32],
    key: &'a [f32],
    value: &'a [f32],
    decay: f32,
    strength: f32,
}

impl Token<'_> {
    #[inline(always)]
    fn feed<L: Lanes>(&self, l: L, memory: &mut [f32], out: &mut [f32]) {
        let wide = out.len() / (4 * L::WIDTH) * (4 * L::WIDTH);
        for start in (0..wide).step_by(4 * L::WIDTH) {
            self.feed_columns::<L, 4>(l, start, memory, out);
        }
        for start in (wide..out.len()).step_by(LANES) {
            self.feed_columns::<L::Eight, 1>(l.eight(), start, memory, out);
        }
    }

    #[inline(always)]
    fn feed_columns<L: Lanes, const V: usize>(&self, l: L, start: usize, memory: &mut [f32], out: &mut [f32]) {
        let (mut change, mut read) = ([l.splat(0.0); V], [l.splat(0.0); V]);
        for (row, &key) in memory.chunks_exact(out.len()).zip(self.key) {
            for (recalled, cell) in change.iter_mut().zip(row[start..][..V * L::WIDTH].chunks_exact(L::WIDTH)) {
                *recalled = l.fma(l.load(cell), l.splat(key), *recalled);
            }
        }
        for (v, change) in change.iter_mut().enumerate() {
            let missing = l.fma(*change, l.splat(-self.decay), l.load(&self.value[start + v * L::WIDTH..]));
            *change = l.mul(missing, l.splat(self.strength));
        }
        for ((row, &key), &query) in memory.chunks_exact_mut(out.len()).zip(self.key).zip(self.query) {
            for (v, cell) in row[start..][..V * L::WIDTH].chunks_exact_mut(L::WIDTH).enumerate() {
                let updated = l.fma(l.splat(key), change[v], l.mul(l.load(cell), l.splat(self.decay)));
                read[v] = l.fma(updated, l.splat(query), read[v]);
                l.store(updated, cell);
            }
        }
        let scale = l.splat(1.0 / (self.key.len() as f32).sqrt());
        for (v, read) in read.into_iter().enumerate() {
            l.store(l.mul(read, scale), &mut out[start + v * L::WIDTH..]);
        }
    }
}
