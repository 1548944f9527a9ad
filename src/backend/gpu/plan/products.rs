//! Embeddings and matrix products: `shaders/products/`.

use super::arena::{Rows, Whose};
use super::planner::{Planner, sweeps};
use crate::backend::cpu::Place;
use crate::backend::gpu::program::NONE;
use crate::backend::gpu::shaders::{SPLIT_ROWS, Shader, TILE_OUTPUTS, TILE_ROWS, words};
use crate::backend::{MatrixId, VectorId};
use crate::error::Result;
use crate::kernels::pack::Shape;
use bytemuck::{Pod, Zeroable};

/// In one dispatch.
const MOST_MATRICES: usize = 3;
/// More rows than this take the tiled form.
const MOST_SPLIT_ROWS: usize = 16;

/// One matrix of a product, and where its result goes. With experts, it is the first expert's.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    pub matrix: MatrixId,
    pub biases: Option<VectorId>,
    pub out: &'a Rows,
}

#[derive(Clone, Copy)]
pub(super) enum Manner {
    Plain,
    /// The result is added to what is there.
    Adding,
    /// Each row of the result is one choice of an expert.
    Routed(Routes),
}

#[derive(Clone, Copy)]
pub(super) struct Routes {
    pub choices_at: u32,
    /// If the choices have been grouped by expert, for the tiled form.
    pub seating: Option<Seating>,
    pub expert_count: usize,
    /// From one expert's weights to the next's.
    pub expert_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Seating {
    pub seats_at: u32,
    pub tiles_at: u32,
    pub tile_count: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EmbedArgs {
    weights_at: u32,
    panel_words: u32,
    window_words: u32,
    out_at: u32,
    width: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatrixArgs {
    weights_at: u32,
    outputs: u32,
    out_at: u32,
    biases_at: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ProductArgs {
    matrices: [MatrixArgs; MOST_MATRICES],
    x_at: u32,
    inputs: u32,
    panel_words: u32,
    window_words: u32,
    row_count: u32,
    adds: u32,
    choices_at: u32,
    seats_at: u32,
    tiles_at: u32,
    sharing: u32,
    expert_words: u32,
}

impl Planner {
    pub fn embed(&mut self, table: MatrixId) -> Result<Rows> {
        let place @ Place { shape, start } = self.weights.place(table);
        let out = self.rows(Whose::All, shape.inputs);
        for window in self.weights.windows_over(start..start + shape.bytes())? {
            let args = EmbedArgs {
                weights_at: window.start_of(place),
                panel_words: words(shape.panel_bytes()),
                window_words: window.words(),
                out_at: out.at,
                width: out.width as u32,
            };
            self.program.push(
                Shader::Embed(shape.format),
                Some(&window.binding),
                args,
                [sweeps(out.width), out.count, 1],
            );
        }
        Ok(out)
    }

    pub fn project<const N: usize>(&mut self, x: &Rows, matrices: [MatrixId; N]) -> Result<[Rows; N]> {
        let outs = matrices.map(|matrix| self.rows(x.of, self.shape_of(matrix).outputs));
        let terms: [Term; N] = std::array::from_fn(|i| Term { matrix: matrices[i], biases: None, out: &outs[i] });
        self.multiply(x, &terms, Manner::Plain)?;
        Ok(outs)
    }

    pub fn project_onto(&mut self, sum: Rows, x: &Rows, matrix: MatrixId) -> Result<Rows> {
        self.multiply(x, &[Term { matrix, biases: None, out: &sum }], Manner::Adding)?;
        sum.is_prepared.set(false);
        Ok(sum)
    }

    pub(super) fn shape_of(&self, matrix: MatrixId) -> Shape {
        self.weights.place(matrix).shape
    }

    /// Neighbouring terms of one format share a dispatch.
    pub(super) fn multiply(&mut self, x: &Rows, terms: &[Term], manner: Manner) -> Result<()> {
        self.prepare(x);
        let weights = self.weights.clone();
        let format_of = |term: &Term| weights.place(term.matrix).shape.format;
        for terms in terms.chunk_by(|a, b| format_of(a) == format_of(b)).flat_map(|alike| alike.chunks(MOST_MATRICES)) {
            self.multiply_alike(x, terms, manner)?;
        }
        self.work.fixed += terms.iter().map(|term| (term.out.count * term.out.width * x.width) as f64).sum::<f64>();
        Ok(())
    }

    fn multiply_alike(&mut self, x: &Rows, terms: &[Term], manner: Manner) -> Result<()> {
        let (shader, grid) = self.form(terms, manner);
        let mut args = self.product_args(x, terms, manner);
        let places = || terms.iter().map(|term| self.weights.place(term.matrix));
        let first = places().map(|place| place.start).min().unwrap_or(0);
        let mut end = places().map(|place| place.start + place.shape.bytes()).max().unwrap_or(0);
        if let Manner::Routed(routes) = manner {
            end += (routes.expert_count - 1) * routes.expert_bytes;
        }
        for window in self.weights.windows_over(first..end)? {
            args.window_words = window.words();
            for (matrix, place) in args.matrices.iter_mut().zip(places()) {
                matrix.weights_at = window.start_of(place);
            }
            self.program.push(shader, Some(&window.binding), args, grid);
        }
        Ok(())
    }

    /// The two forms give the same bits, so the choice is only one of speed.
    fn form(&self, terms: &[Term], manner: Manner) -> (Shader, [usize; 3]) {
        let format = self.shape_of(terms[0].matrix).format;
        let rows = terms[0].out.count;
        let outputs = terms.iter().map(|term| term.out.width).max().unwrap_or(0);
        let tiled = |tiles| (Shader::Tiled(format), [tiles, outputs.div_ceil(TILE_OUTPUTS), terms.len()]);
        let split = |groups| (Shader::Split(format), [groups, outputs.div_ceil(Shape::PANEL_OUTPUTS), terms.len()]);
        match manner {
            Manner::Routed(Routes { seating: Some(seating), .. }) => tiled(seating.tile_count),
            Manner::Routed(_) => split(rows),
            _ if rows > MOST_SPLIT_ROWS && self.weights.abilities.tiles => tiled(rows.div_ceil(TILE_ROWS)),
            _ => split(rows.div_ceil(SPLIT_ROWS)),
        }
    }

    /// All but what depends on the window.
    fn product_args(&self, x: &Rows, terms: &[Term], manner: Manner) -> ProductArgs {
        let row_count = terms[0].out.count;
        let mut args = ProductArgs {
            x_at: x.at,
            inputs: x.stride() as u32,
            panel_words: words(self.shape_of(terms[0].matrix).panel_bytes()),
            row_count: row_count as u32,
            adds: matches!(manner, Manner::Adding).into(),
            choices_at: NONE,
            sharing: (row_count / x.count) as u32,
            ..ProductArgs::zeroed()
        };
        for (matrix, term) in args.matrices.iter_mut().zip(terms) {
            matrix.outputs = term.out.width as u32;
            matrix.out_at = term.out.at;
            matrix.biases_at = self.vector_at(term.biases);
        }
        if let Manner::Routed(routes) = manner {
            args.choices_at = routes.choices_at;
            args.expert_words = words(routes.expert_bytes);
            if let Some(seating) = routes.seating {
                args.seats_at = seating.seats_at;
                args.tiles_at = seating.tiles_at;
            }
        }
        args
    }
}
