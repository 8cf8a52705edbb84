/*
 * fingerprints.h
 *	  The file of fingerprints.  Failures are returned, never thrown.
 */
#ifndef BGV_FINGERPRINTS_H
#define BGV_FINGERPRINTS_H

#include "page/fingerprint.h"
#include "state/ledger.h"

extern bool bgv_witness_read(uint32 generation, const BgvLedgerRecord *record,
							 BlockNumber block, BgvWitness *witness);
extern int bgv_witness_write(uint32 generation, const BgvLedgerRecord *record,
							 BlockNumber block, const BgvWitness *witness);
extern const BgvWitness *bgv_witness_look_up(const BgvFork *fork,
											 BlockNumber block, Oid relid,
											 bool may_be_put_back,
											 BgvWitness *witness);
extern void bgv_fingerprints_close(void);

/* For the sweeper, which hands out the extents. */
extern const char *bgv_fingerprints_path(uint32 generation);
extern uint64 bgv_extent_bytes(BlockNumber capacity);
extern uint64 bgv_fingerprints_size(uint32 generation);
extern uint64 bgv_fingerprints_room(void);
extern int bgv_extent_copy(uint32 from_generation, const BgvLedgerRecord *from,
						   uint32 to_generation, const BgvLedgerRecord *to);
extern void bgv_extent_uncache(uint32 generation,
							   const BgvLedgerRecord *record);
extern int bgv_fingerprints_sync(uint32 generation);
extern void bgv_fingerprints_remove(uint32 generation);

#endif
