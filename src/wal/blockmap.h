/*
 * blockmap.h
 *	  The blocks that the WAL has named, and what it says of each.
 */
#ifndef BGV_BLOCKMAP_H
#define BGV_BLOCKMAP_H

#include "access/xlogdefs.h"
#include "lib/stringinfo.h"

#include "io/relfile.h"
#include "page/layout.h"

/* What a record says of a block, for the time after the next checkpoint. */
typedef enum BgvClaim
{
	BGV_CLAIM_NONE,	  /* only that it may have been written */
	BGV_CLAIM_EXISTS, /* it is there, and has an LSN */
	BGV_CLAIM_LSN,	  /* that LSN is no older than the record */
	BGV_CLAIM_FREED	  /* it can be blanked without WAL, whatever was said */
} BgvClaim;

typedef enum BgvBlockState
{
	BGV_BLOCK_PENDING,
	BGV_BLOCK_DOUBTED, /* it has failed its first mention */
	BGV_BLOCK_VERIFIED
} BgvBlockState;

/*
 * A busy page has always been changed again since the last checkpoint, so an
 * earlier mention is kept beside its last.
 */
typedef struct BgvFreshBlock
{
	uint32 fork;
	BlockNumber block;
	XLogRecPtr first_lsn;
	XLogRecPtr last_lsn;
	uint8 first_claim;
	uint8 last_claim;
	uint8 state;
	uint8 found; /* a BgvPageState, if it is doubted */
} BgvFreshBlock;

typedef struct BgvFreshFork
{
	BgvFork fork;
	BgvLayout layout; /* as its records suggest; only the catalog is sure */

	/* Records up to this one say nothing of the blocks from this one on. */
	BlockNumber cut_block;
	XLogRecPtr cut_lsn;
} BgvFreshFork;

extern void bgv_map_set_checkpoints(XLogRecPtr ended, XLogRecPtr begun);
extern bool bgv_map_note(const BgvFork *fork, BlockNumber block,
						 BgvLayout layout, BgvClaim claim, XLogRecPtr lsn);
extern void bgv_map_cut(const BgvFork *fork, BlockNumber block, XLogRecPtr lsn);
extern void bgv_map_cut_database(Oid database, XLogRecPtr lsn);
extern void bgv_map_cut_all(XLogRecPtr lsn);
extern void bgv_map_clear(void);

extern int bgv_map_tidy(void);
extern int bgv_map_count(void);
extern int bgv_map_pending(void);
extern bool bgv_map_is_full(void);
extern BgvFreshBlock *bgv_map_block(int index);
extern const BgvFreshFork *bgv_map_fork(const BgvFreshBlock *block);
extern bool bgv_map_advance(BgvFreshBlock *block, XLogRecPtr redo);
extern XLogRecPtr bgv_map_least_lsn(const BgvFreshBlock *block);
extern void bgv_map_settle(BgvFreshBlock *block);

extern void bgv_map_encode(StringInfo bytes);
extern bool bgv_map_decode(const char *bytes, size_t length);
extern size_t bgv_map_largest_encoding(void);

#endif
