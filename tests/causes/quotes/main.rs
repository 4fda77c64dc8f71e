//! Twenty tasks on eight workers. One of them makes a blocking call, which holds up its worker.

use std::time::Duration;

fn read_rates() {
    std::thread::sleep(Duration::from_millis(80));
}

async fn quote(customer: u32) {
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if customer == 7 {
            read_rates();
        }
    }
}

fn main() -> std::io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(8).enable_time().build()?;
    runtime.block_on(async {
        for task in Vec::from_iter((0..20).map(|customer| tokio::spawn(quote(customer)))) {
            task.await?;
        }
        Ok(())
    })
}
