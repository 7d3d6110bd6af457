//! The `cachetail` binary against real servers.

mod connections;
mod deletes;
mod deploy;
mod double_delete;
mod events;
mod observe;
mod position;
mod recipes;
mod redis_failures;
mod retries;
mod schema;
mod shop;
mod standby;
mod startup;
mod sweeps;
mod values;
mod visibility;
