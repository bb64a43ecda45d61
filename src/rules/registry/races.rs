//! The rules on LDS accesses that nothing orders, and on the barriers that should.

use crate::rules::targets::*;

rules! {
    group: Race;

    LDS_RACE "lds-race" EVERY, "two waves use the same LDS bytes with no barrier between them";
    LDS_DMA_USE "lds-dma-use" GFX6.to(GFX103), "LDS is used before the direct load that fills it has finished";
    ASYNC_LDS_USE "async-lds-use" GFX125, "LDS is used before an asynchronous or tensor copy has finished";
    LDS_BARRIER_WAIT "lds-barrier-wait" EVERY, "an LDS access is still in flight at the barrier that should order it";
    LDS_DMA_WAR "lds-dma-war" GFX6.to(GFX103).and(GFX125), "a copy may overwrite LDS that is still being read";
    BARRIER_SIGNAL "barrier-signal" GFX120.to(GFX13), "a wave signals a barrier again without having waited for it";
}
