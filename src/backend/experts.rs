//! A layer's experts, and which rows of a step go to each.
//!
//! A row's choice depends on its own scores alone, and no expert turns a row away. Its results are added in the order
//! of the experts' ids. So the other rows of a step change nothing.

use super::{MatrixId, VectorId};
use crate::kernels::rowwise::Activation;
use std::ops::Range;

/// MLPs of one shape, of which each row takes a few.
#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub count: usize,
    /// How many a row takes.
    pub chosen: usize,
    /// Whether the softmax is over the chosen experts, and not over all.
    pub normalized: bool,
    /// A factor for each expert's weight.
    pub scales: Option<VectorId>,
    pub activation: Activation,
    /// The first of their matrices, which are numbered `[expert][part]`.
    pub first: MatrixId,
    /// For each part, `[expert][output]`.
    pub biases: Option<[VectorId; 3]>,
}

#[derive(Clone, Copy)]
pub enum Part {
    Gate,
    Up,
    Down,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Gate, Self::Up, Self::Down];
}

impl Experts {
    pub fn matrix(&self, expert: usize, part: Part) -> MatrixId {
        MatrixId(self.first.0 + expert * Part::ALL.len() + part as usize)
    }

    /// As many matrices as one row leaves unread.
    pub fn unread(&self) -> impl Iterator<Item = MatrixId> {
        (self.chosen..self.count).flat_map(|expert| Part::ALL.map(|part| self.matrix(expert, part)))
    }
}

/// A step's rows, grouped by expert. Each pair of a row and one of its experts has a *seat*.
#[derive(Default)]
pub(super) struct Routing {
    /// `[row][chosen expert]`, by the experts' ids.
    pub choices: Vec<Choice>,
    /// One for each expert that has rows, by id. Their seats follow each other.
    pub groups: Vec<Group>,
    /// The row in each seat.
    pub seated: Vec<usize>,
    /// For one row, the experts by score.
    ranking: Vec<usize>,
    /// The indices of `choices`, by seat.
    by_seat: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub expert: usize,
    pub weight: f32,
    pub seat: usize,
}

pub(super) struct Group {
    pub expert: usize,
    pub seats: Range<usize>,
}

impl Routing {
    /// `scores` is `[row][expert]`, and `vectors` are the layout's.
    pub fn route(&mut self, experts: &Experts, vectors: &[Vec<f32>], scores: &[f32]) {
        self.choices.clear();
        for scores in scores.chunks_exact(experts.count) {
            self.choose(experts, scores);
        }
        if let Some(scales) = experts.scales {
            for choice in &mut self.choices {
                choice.weight *= vectors[scales.0][choice.expert];
            }
        }
        self.seat(experts);
    }

    /// Ties go to the lower id.
    fn choose(&mut self, experts: &Experts, scores: &[f32]) {
        self.ranking.clear();
        self.ranking.extend(0..experts.count);
        self.ranking
            .select_nth_unstable_by(experts.chosen - 1, |&a, &b| scores[b].total_cmp(&scores[a]).then(a.cmp(&b)));
        let chosen = &mut self.ranking[..experts.chosen];
        chosen.sort_unstable();

        let peak = scores.iter().copied().fold(f32::MIN, f32::max);
        let odds = |expert: usize| libm::expf(scores[expert] - peak);
        let total: f32 = match experts.normalized {
            true => chosen.iter().copied().map(odds).sum(),
            false => (0..experts.count).map(odds).sum(),
        };
        self.choices.extend(chosen.iter().map(|&expert| Choice { expert, weight: odds(expert) / total, seat: 0 }));
    }

    fn seat(&mut self, experts: &Experts) {
        self.by_seat.clear();
        self.by_seat.extend(0..self.choices.len());
        self.by_seat.sort_unstable_by_key(|&index| (self.choices[index].expert, index));
        self.groups.clear();
        self.seated.clear();
        for (seat, &index) in self.by_seat.iter().enumerate() {
            let choice = &mut self.choices[index];
            choice.seat = seat;
            self.seated.push(index / experts.chosen);
            match self.groups.last_mut() {
                Some(group) if group.expert == choice.expert => group.seats.end += 1,
                _ => self.groups.push(Group { expert: choice.expert, seats: seat..seat + 1 }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routed(normalized: bool, scores: &[f32]) -> Routing {
        let activation = Activation::Silu;
        let experts =
            Experts { count: 4, chosen: 2, normalized, scales: None, activation, first: MatrixId(0), biases: None };
        let mut routing = Routing::default();
        routing.route(&experts, &[], scores);
        routing
    }

    #[test]
    fn ties_go_to_the_lower_id() {
        let routing = routed(true, &[1.0, 1.0, 1.0, 1.0, 0.0, 2.0, 2.0, 3.0]);
        let experts: Vec<_> = routing.choices.iter().map(|choice| choice.expert).collect();
        assert_eq!(experts, [0, 1, 1, 3]);
    }

    #[test]
    fn weights_are_shares_of_the_chosen_experts_or_of_all() {
        assert_eq!(routed(true, &[5.0; 4]).choices[0].weight, 0.5);
        assert_eq!(routed(false, &[5.0; 4]).choices[0].weight, 0.25);
    }

    #[test]
    fn every_row_has_a_seat_however_many_want_one_expert() {
        let routing = routed(true, &[0.0, 1.0, 0.0, 1.0].repeat(100));
        let groups: Vec<_> = routing.groups.iter().map(|group| (group.expert, group.seats.clone())).collect();
        assert_eq!(groups, [(1, 0..100), (3, 100..200)]);
        assert_eq!(routing.seated, Vec::from_iter(0..100).repeat(2));
    }
}
