//! A layer's experts: `shaders/experts/`. They are chosen on the device, so the host never waits for the scores.

use super::arena::Rows;
use super::planner::{Planner, sweeps};
use super::products::{Manner, Routes, Seating, Term};
use super::rowwise::Change;
use crate::backend::gpu::shaders::{MOST_EXPERTS, Shader, TILE_ROWS};
use crate::backend::{Experts, Part};
use crate::error::{Result, Setting};
use bytemuck::{Pod, Zeroable};

/// With this many choices for each expert, reading its weights once is worth tiles that are mostly empty.
const LEAST_TILED_SEATS: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RouteArgs {
    scores_at: u32,
    choices_at: u32,
    count: u32,
    chosen: u32,
    normalized: u32,
    scales_at: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SeatArgs {
    choices_at: u32,
    seats_at: u32,
    tiles_at: u32,
    expert_count: u32,
    choice_count: u32,
    tile_count: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BlendArgs {
    results_at: u32,
    choices_at: u32,
    out_at: u32,
    width: u32,
    chosen: u32,
}

impl Planner {
    pub fn consult(&mut self, experts: &Experts, scores: &Rows, x: &Rows) -> Result<Rows> {
        ensure!(
            experts.count <= MOST_EXPERTS,
            error!(Device, "a layer has {} experts, and the GPU takes at most {MOST_EXPERTS}", experts.count)
                .with_hint(phrase!["use ", Setting::Device, " cpu"])
        );
        let choices = self.route(experts, scores);
        // A pass of few rows leaves these unused, but must lay its rows out as any other does.
        let seats = self.rows(x.of, experts.chosen);
        let tiles = self.rows(x.of, 3 * experts.chosen);
        let start_of = |expert| self.weights.place(experts.matrix(expert, Part::Gate)).start;
        let manner = Manner::Routed(Routes {
            choices_at: choices.at,
            expert_count: experts.count,
            expert_bytes: if experts.count > 1 { start_of(1) - start_of(0) } else { 0 },
            seating: self.seat(experts, &choices, &seats, &tiles),
        });

        let width = self.shape_of(experts.matrix(0, Part::Gate)).outputs;
        let [opening, up, results] =
            [width, width, x.width].map(|width| self.rows_for_each(x.of, experts.chosen, width));
        self.multiply(x, &[term(experts, Part::Gate, &opening), term(experts, Part::Up, &up)], manner)?;
        let gated = self.changed(opening, Change::Gate(experts.activation, &up));
        self.multiply(&gated, &[term(experts, Part::Down, &results)], manner)?;

        let out = self.rows(x.of, x.width);
        let args = BlendArgs {
            results_at: results.at,
            choices_at: choices.at,
            out_at: out.at,
            width: out.width as u32,
            chosen: experts.chosen as u32,
        };
        self.program.push(Shader::Blend, None, args, [sweeps(out.width), out.count, 1]);
        Ok(out)
    }

    /// Gives an expert and a weight for each choice.
    fn route(&mut self, experts: &Experts, scores: &Rows) -> Rows {
        let choices = self.rows(scores.of, 2 * experts.chosen);
        let args = RouteArgs {
            scores_at: scores.at,
            choices_at: choices.at,
            count: experts.count as u32,
            chosen: experts.chosen as u32,
            normalized: experts.normalized.into(),
            scales_at: self.vector_at(experts.scales),
        };
        self.program.push(Shader::Route, None, args, [scores.count, 1, 1]);
        choices
    }

    /// Groups the choices by expert, if there are enough of them.
    fn seat(&mut self, experts: &Experts, choices: &Rows, seats: &Rows, tiles: &Rows) -> Option<Seating> {
        let choice_count = choices.count * experts.chosen;
        if choice_count < LEAST_TILED_SEATS * experts.count || !self.weights.abilities.tiles {
            return None;
        }
        // Each expert has at most one tile that isn't full.
        let tile_count = choice_count / TILE_ROWS + experts.count;
        let args = SeatArgs {
            choices_at: choices.at,
            seats_at: seats.at,
            tiles_at: tiles.at,
            expert_count: experts.count as u32,
            choice_count: choice_count as u32,
            tile_count: tile_count as u32,
        };
        self.program.push(Shader::Seat, None, args, [1, 1, 1]);
        Some(Seating { seats_at: seats.at, tiles_at: tiles.at, tile_count })
    }
}

fn term<'a>(experts: &Experts, part: Part, out: &'a Rows) -> Term<'a> {
    Term { matrix: experts.matrix(0, part), biases: experts.biases.map(|biases| biases[part as usize]), out }
}
