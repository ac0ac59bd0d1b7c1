//! The `leat` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    leat::cli::main_with(give_back_freed_memory, leat_server::Command::run)
}

/// Left alone, the allocator keeps freed memory for a second, in which a job can spill several times.
#[allow(unsafe_code)]
fn give_back_freed_memory() {
    // SAFETY: `mi_collect` has no preconditions.
    unsafe { libmimalloc_sys::mi_collect(true) };
}
