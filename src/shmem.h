/*
 * shmem.h
 *	  How a file gets shared memory of its own.  Each area is private to the
 *	  file that describes it, and bgverify.c lists them all.
 */
#ifndef BGV_SHMEM_H
#define BGV_SHMEM_H

#include "storage/lwlock.h"

typedef struct BgvSharedArea
{
	const char *name; /* in pg_shmem_allocations */
	Size size;

	/* If not 0, only this much is zeroed; the rest costs nothing until used. */
	Size zeroed;

	/* Runs in the postmaster, at its start and again after each crash. */
	void (*attach)(void *memory, LWLock *lock);
} BgvSharedArea;

/* Runs one statement under the lock.  It must not fail or wait. */
#define BGV_LOCKED(lock, statement)                                            \
	do                                                                         \
	{                                                                          \
		LWLockAcquire(lock, LW_EXCLUSIVE);                                     \
		statement;                                                             \
		LWLockRelease(lock);                                                   \
	} while (0)

/* False unless the library was preloaded. */
extern bool bgv_has_shared_memory;

#endif
