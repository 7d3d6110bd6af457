//! Redisson's `RCountDownLatch`.

use crate::cache::script::Script;
use crate::cache::{Cache, Error};

static SET: Script = Script::new(concat!(
    include_str!("set.lua"),
    include_str!("../announce.lua")
));

impl Cache {
    /// Sets a latch's count. At 0 it opens, and all who await it go on.
    ///
    /// Count down by setting one less: unlike a decrement, that is safe to repeat, and it takes
    /// over a latch that a crash has left closed.
    pub async fn set_latch(&self, db: u32, name: &[u8], count: u64) -> Result<(), Error> {
        // Here Redisson adds braces even to a name that has some.
        let channel = [b"redisson_countdownlatch__channel__{", name, b"}"].concat();
        let arguments = (count, channel, self.is_sharded());
        self.run(db, &SET, &[name], arguments).await
    }
}
