// Package headers holds the generator's inputs: the pinned rdma-core release, the
// code that finds or fetches a release, the binding rules, and stand-ins for the
// libc and kernel headers that rdma-core includes.
//
// Two environment variables steer fetching. GENVERBS_CACHE moves the cache from
// genverbs in the user's cache directory. GENVERBS_MIRROR replaces the address
// of upstream's releases, under which a tarball is vVERSION/rdma-core-VERSION.tar.gz;
// the value "off" forbids that download.
package headers
