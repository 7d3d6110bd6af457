use std::process::ExitCode;

/// The MySQL client allocates several times an event, which this does at half the cost.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cachetail::cli::main().await
}
