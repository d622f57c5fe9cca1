/// RocksDB uses it too. With mimalloc, freed pages took a long run past 512 MiB.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    anabranch_server::main()
}
