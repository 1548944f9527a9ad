//! Runs a step's rows through their experts. Only the chosen experts' weights are read.

use super::rows::{Rows, Spare};
use super::weights::PackedWeights;
use crate::backend::experts::{Experts, Group, Part, Routing};
use crate::kernels::pack::Packed;
use crate::kernels::pool::Pool;
use crate::kernels::{InstructionSet, matmul, rowwise};
use std::ops::Range;

/// Whole experts go through together until they have this many seats. What they give then stays in the cache.
const ROUND_SEATS: usize = 128;

pub struct Consultation<'a> {
    pub set: InstructionSet,
    pub weights: &'a PackedWeights,
    pub vectors: &'a [Vec<f32>],
    pub spare: &'a Spare,
    pub experts: &'a Experts,
    pub routing: &'a Routing,
}

/// The experts that go through together.
#[derive(Clone, Copy)]
struct Round<'a>(&'a [Group]);

impl Round<'_> {
    fn seats(self) -> Range<usize> {
        self.0[0].seats.start..self.0[self.0.len() - 1].seats.end
    }

    /// The expert of one of the round's own rows.
    fn expert_of(self, row: usize) -> usize {
        let seat = self.seats().start + row;
        self.0[self.0.partition_point(|group| group.seats.end <= seat)].expert
    }
}

impl Consultation<'_> {
    pub fn run(&self, pool: &mut Pool, scratch: &mut matmul::Scratch, x: &Rows) -> Rows {
        let mut out = self.spare.rows(x.count, x.width).update(pool, |_, row| row.fill(0.0));
        let mut waiting = &self.routing.groups[..];
        while let Some(first) = waiting.first() {
            let count = waiting.partition_point(|group| group.seats.start < first.seats.start + ROUND_SEATS);
            let round = Round(&waiting[..count]);
            waiting = &waiting[count..];

            let seated = &self.routing.seated[round.seats()];
            let [opening, up] = self.gate_and_up(pool, scratch, round, &|row| x.row(seated[row]));
            let gated = opening.update(pool, |i, row| rowwise::gate(self.set, self.experts.activation, row, up.row(i)));
            let [results] = self.linear(pool, scratch, round, [Part::Down], &|row| gated.row(row));
            out = out.update(pool, |row, out| self.add_results(round, &results, row, out));
        }
        out
    }

    fn gate_and_up(&self, pool: &mut Pool, scratch: &mut matmul::Scratch, round: Round, rows: Source) -> [Rows; 2] {
        if self.matrix(0, Part::Gate).shape == self.matrix(0, Part::Up).shape {
            return self.linear(pool, scratch, round, [Part::Gate, Part::Up], rows);
        }
        let [opening] = self.linear(pool, scratch, round, [Part::Gate], rows);
        let [up] = self.linear(pool, scratch, round, [Part::Up], rows);
        [opening, up]
    }

    fn linear<const N: usize>(
        &self,
        pool: &mut Pool,
        scratch: &mut matmul::Scratch,
        round: Round,
        parts: [Part; N],
        rows: Source,
    ) -> [Rows; N] {
        let mut outs = parts.map(|part| self.spare.rows(round.seats().len(), self.matrix(0, part).shape.outputs));
        let product = Product { consultation: self, round, parts, rows };
        matmul::multiply_groups(self.set, pool, scratch, &product, outs.each_mut().map(Rows::all_mut));
        if let Some(biases) = self.experts.biases {
            for (out, part) in outs.iter_mut().zip(parts) {
                add_biases(pool, round, &self.vectors[biases[part as usize].0], out);
            }
        }
        outs
    }

    /// Adds what the round's experts gave for one of the step's rows.
    fn add_results(&self, round: Round, results: &Rows, row: usize, out: &mut [f32]) {
        let seats = round.seats();
        let choices = &self.routing.choices[row * self.experts.chosen..][..self.experts.chosen];
        for choice in choices.iter().filter(|choice| seats.contains(&choice.seat)) {
            rowwise::add_scaled(self.set, choice.weight, results.row(choice.seat - seats.start), out);
        }
    }

    fn matrix(&self, expert: usize, part: Part) -> Packed<'_> {
        self.weights.get(self.experts.matrix(expert, part))
    }
}

/// `biases` is `[expert][output]`.
fn add_biases(pool: &mut Pool, round: Round, biases: &[f32], rows: &mut Rows) {
    rows.update_in_place(pool, |index, row| {
        let biases = &biases[round.expert_of(index) * row.len()..];
        for (value, bias) in row.iter_mut().zip(biases) {
            *value += bias;
        }
    });
}

/// Gives the inputs of one of a round's own rows.
type Source<'a> = &'a (dyn Fn(usize) -> &'a [f32] + Sync);

/// A round's rows, with the same parts of each of its experts.
struct Product<'a, 'b, const N: usize> {
    consultation: &'a Consultation<'a>,
    round: Round<'a>,
    parts: [Part; N],
    rows: Source<'b>,
}

impl<const N: usize> matmul::Groups<N> for Product<'_, '_, N> {
    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.round.0.iter().map(|group| group.seats.len())
    }

    fn matrices(&self, group: usize) -> [Packed<'_>; N] {
        self.parts.map(|part| self.consultation.matrix(self.round.0[group].expert, part))
    }

    fn row(&self, index: usize) -> &[f32] {
        (self.rows)(index)
    }
}
