//! Audit, repair and patch compiled AMD GPU code.
