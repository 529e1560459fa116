//! Warning about a server that can lose what the helpers write.
