//! The `cachetail` binary against real servers.

mod connections;
mod deletes;
mod deploy;
mod double_delete;
mod events;
mod feed;
mod java;
mod locks;
mod observe;
mod oddities;
mod position;
mod recipes;
mod redis_failures;
mod refresh;
mod retries;
mod rewrite;
mod schema;
mod shop;
mod standby;
mod startup;
mod sweeps;
mod values;
mod visibility;
