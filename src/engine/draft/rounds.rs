//! The drafts of all replies in a step. They grow in rounds, a place at a time, so that the replies share each of the
//! scout's steps.

use super::drafter::Proposal;
use super::scout::Scout;
use super::tally::Tally;

pub fn grow_together(mut proposals: Vec<Proposal>, mut scout: Option<&mut Scout>, tally: &mut Tally) {
    while !proposals.is_empty() {
        proposals.retain(|proposal| proposal.may_grow(tally));
        for proposal in &mut proposals {
            proposal.guess_from_text();
        }
        if let Some(scout) = &mut scout {
            ask(scout, &mut proposals, tally);
        }
        // Each row costs more than the last, so the likeliest guesses come first.
        proposals.sort_by(|one, other| other.promise().total_cmp(&one.promise()));
        proposals.retain_mut(|proposal| proposal.grow(tally));
    }
}

fn ask(scout: &mut Scout, proposals: &mut [Proposal], tally: &mut Tally) {
    for proposal in scouted(proposals) {
        proposal.check_reach(scout);
    }
    let sharers = scouted(proposals).count().max(1);
    let guess_seconds = scout.pace.seconds(sharers) / sharers as f32;
    let inquiries: Vec<_> =
        scouted(proposals).filter_map(|proposal| proposal.inquiry(scout, guess_seconds, tally)).collect();
    if inquiries.is_empty() {
        return;
    }
    let Ok(hunches) = scout.answer(inquiries) else {
        for proposal in scouted(proposals) {
            proposal.lose_scout(scout);
        }
        return;
    };
    let guesses = hunches.iter().flatten().count();
    if guesses > 0 {
        tally.spend(scout.pace.seconds(guesses));
        scout.unasked_seconds = 0.0;
    }
    for (proposal, hunch) in scouted(proposals).zip(hunches) {
        proposal.hear(scout, hunch);
    }
}

fn scouted<'a, 'b>(proposals: &'a mut [Proposal<'b>]) -> impl Iterator<Item = &'a mut Proposal<'b>> {
    proposals.iter_mut().filter(|proposal| proposal.is_scouted)
}
