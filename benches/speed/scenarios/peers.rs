//! The two main backlogs: cachetail against its peers, and against each server alone.

use crate::backlog::Backlog;
use crate::cache::Goal;
use crate::chart::Panel;
use crate::contender::Cachetail;
use crate::limits::{mysql_alone, redis_alone};
use crate::report;
use crate::stage::{Stage, rule};

pub fn bulk(stage: &Stage) {
    compare(stage, "Backlog, 1,000 rows a transaction", stage.bulk());
}

pub fn single(stage: &Stage) {
    compare(stage, "Backlog, 1 row a transaction", stage.single());
}

fn compare(stage: &Stage, title: &'static str, backlog: &Backlog) {
    report::runs(title, "cachetail is");
    let ours = Cachetail::new(stage, rule("product")).race(backlog);
    report::run("cachetail", ours, 1.0);
    let mut bars = vec![("cachetail", ours.rate)];
    for peer in &stage.peers {
        let theirs = peer.race(stage, backlog);
        report::run(peer.name, theirs, ours.rate / theirs.rate);
        bars.push((peer.name, theirs.rate));
    }
    stage.panels.borrow_mut().push(Panel { title, bars });

    let rate = mysql_alone(stage, backlog);
    report::limit("MySQL alone, sending the log", rate, ours.rate / rate);
    let keys: Vec<_> = backlog.key_names().collect();
    let unlinks = keys.chunks(1000).map(redis::Cmd::unlink);
    let rate = redis_alone(stage, backlog, Goal::Gone, unlinks);
    report::limit("Redis alone, unlinking", rate, ours.rate / rate);
}
