//! The retry ladder on each of its stores, with a stand-in for Redis. A broker takes long to
//! start, so each is one test, which runs every case under a name of its own.

mod any_store;
mod broker;
mod fixture;
mod state_folder;

use std::thread;

use rig::{Certificates, RabbitMq, Server, require};

use fixture::{Fixture, endpoint};

/// Runs each case with a fresh fixture, and adds the names of those that fail to a list.
macro_rules! run {
    ($failed:ident, $endpoint:expr, $module:ident: $($case:ident($($more:expr)?)),+ $(,)?) => {$(
        let fixture = Fixture::new(stringify!($case), $endpoint);
        if !passes(stringify!($case), || $module::$case(fixture $(, $more)?)) {
            $failed.push(stringify!($case));
        }
    )+};
}

fn passes(name: &str, case: impl FnOnce() + Send) -> bool {
    thread::scope(|scope| {
        let thread = thread::Builder::new().name(name.into());
        thread.spawn_scoped(scope, case).unwrap().join().is_ok()
    })
}

fn failures_on_any_store(broker: Option<&RabbitMq>) -> Vec<&'static str> {
    let mut failed = Vec::new();
    run!(failed, broker.map(endpoint), any_store:
        only_what_fails_again_goes_on_once_a_delay(),
        a_long_delay_does_not_hold_up_a_short_one(),
        a_slow_attempt_does_not_hold_up_the_others(),
        an_interrupted_attempt_is_made_again(),
        a_run_can_be_dropped_at_any_moment(),
        a_change_of_delays_strands_nothing(),
        an_unparsable_message_is_dead_lettered_as_it_is(),
        listing_loses_nothing(),
        a_review_carries_out_each_verdict_once(),
        many_keys_share_few_letters_and_all_come_back(),
    );
    failed
}

fn on_rabbitmq(server: Server) {
    let mut mq = RabbitMq::start(server);
    let mut failed = failures_on_any_store(Some(&mq));
    run!(failed, Some(endpoint(&mq)), broker:
        deleted_queues_are_declared_again(),
        the_state_folder_is_drained_after_a_switch_to_the_broker(),
        a_refused_login_is_explained_without_the_password(),
        a_silent_broker_is_given_up_on_in_seconds(),
        a_full_queue_refuses_letters_and_drops_none(&mq),
        an_alarm_fails_submissions_while_retries_go_on(&mq),
        letters_survive_a_crash_of_the_broker(&mut mq),
    );
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

#[test]
fn in_the_state_folder() {
    let failed = failures_on_any_store(None);
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

#[test]
fn on_rabbitmq_3() {
    require!(Server::RabbitMq3);
    on_rabbitmq(Server::RabbitMq3);
}

#[test]
fn on_rabbitmq_4() {
    require!(Server::RabbitMq4);
    on_rabbitmq(Server::RabbitMq4);
}

#[test]
fn over_tls() {
    require!(Server::RabbitMq4);
    let certificates = Certificates::new();
    let mq = RabbitMq::start_tls(Server::RabbitMq4, &certificates);
    let fixture = Fixture::new("tls", Some(endpoint(&mq)));
    broker::only_a_trusted_certificate_is_accepted(fixture, &certificates);
}
