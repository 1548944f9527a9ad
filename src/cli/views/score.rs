//! A batch's accuracy, and which choices it took for which.

use crate::batch::Score;
use crate::cli::terminal::{self, excerpt};

/// With more choices than this, the table would be too wide to read.
const MOST_COLUMNS: usize = 12;
const MOST_LINES: usize = 20;
const LABEL_CHARS: usize = 24;
const NO_CHOICE: &str = "(none)";

pub fn score(score: &Score, choices: &[String]) -> String {
    let mut lines = Vec::new();
    if score.by_place > 0 {
        let rows = terminal::counted(score.by_place, "row");
        lines.push(format!("for {rows}, the expected value was read as a choice's place: 0 or A is the first"));
    }
    if choices.len() > MOST_COLUMNS {
        lines.extend(commonest_mistakes(score));
    } else if !score.confusion.is_empty() {
        lines.push(confusion(score, choices));
    }
    let percent = 100.0 * score.correct as f64 / score.marked.max(1) as f64;
    lines.push(format!("accuracy: {percent:.1}% ({} of {})", score.correct, score.marked));
    lines.join("\n")
}

/// A line for each expected text, and a column for each answer.
fn confusion(score: &Score, choices: &[String]) -> String {
    let column_of = |answer: &String| choices.iter().position(|choice| choice == answer).unwrap_or(choices.len());
    let has_others = score.confusion.keys().any(|(_, answer)| column_of(answer) == choices.len());
    let mut expected: Vec<&String> = choices.iter().collect();
    for (text, _) in score.confusion.keys() {
        if !expected.contains(&text) {
            expected.push(text);
        }
    }
    let answers = choices.iter().map(|choice| label(choice)).chain(has_others.then(|| NO_CHOICE.into()));
    let mut heading = vec!["expected \\ answered".to_owned()];
    heading.extend(answers.map(|answer| format!(">{answer}")));
    let mut rows = Vec::new();
    for &text in expected.iter().take(MOST_LINES) {
        let mut counts = vec![0; heading.len() - 1];
        for ((_, answer), count) in score.confusion.iter().filter(|((own, _), _)| own == text) {
            counts[column_of(answer)] += count;
        }
        rows.push([label(text)].into_iter().chain(counts.iter().map(usize::to_string)).collect());
    }
    let more = expected.len().saturating_sub(MOST_LINES);
    let remark = if more > 0 { format!("\nand {more} more expected texts that are no choice") } else { String::new() };
    terminal::wide_table(&heading, rows) + &remark
}

fn commonest_mistakes(score: &Score) -> Vec<String> {
    let mut mistakes: Vec<_> = score.confusion.iter().filter(|((expected, answer), _)| expected != answer).collect();
    mistakes.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
    let line = |((expected, answer), count): (&(String, String), &usize)| {
        format!("{count} × expected {}, answered {}", label(expected), label(answer))
    };
    mistakes.into_iter().take(MOST_LINES).map(line).collect()
}

fn label(text: &str) -> String {
    if text.is_empty() { NO_CHOICE.into() } else { excerpt(text, LABEL_CHARS) }
}
