//! The rules that depend on LDS addresses.

use crate::rules::targets::*;

rules! {
    group: Race;

    LDS_DMA_USE "lds-dma-use" GFX6.to(GFX103), "LDS is used before the direct load that fills it has finished";
    LDS_DMA_WAR "lds-dma-war" GFX6.to(GFX103), "a direct load may overwrite LDS that is still being read";
    ASYNC_LDS_USE "async-lds-use" GFX125, "LDS is used before an asynchronous or tensor copy has finished";
}
