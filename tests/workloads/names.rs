//! A Rust name with a semicolon in it.

struct Pair<T>(T);

impl Pair<[u8; 2]> {
    #[inline(never)]
    fn rest(&self) {
        std::thread::sleep(std::time::Duration::from_millis(self.0[0].into()));
        std::hint::black_box(self);
    }
}

fn main() {
    std::hint::black_box(Pair([50, 0])).rest();
    std::hint::black_box(());
}
