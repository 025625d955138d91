package ibverbs

import "sync"

// queueLock guards a CQ or a work queue.
type queueLock = sync.Mutex
