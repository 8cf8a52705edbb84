/*
 * repair.h
 *	  Mends a finding's pages from memory or from another node.
 */
#ifndef BGV_REPAIR_H
#define BGV_REPAIR_H

#include "judge/copies.h"
#include "remedy/hold.h"
#include "remedy/peers.h"

typedef struct BgvRepair
{
	const BgvFinding *finding;
	const char *conninfo;
	bool may_checkpoint;
	MemoryContext memory;
	BgvHold hold;

	/* A lost tail or file may have been longer than the finding knows. */
	BlockNumber first;
	BlockNumber last;
	bool is_open_ended;

	BgvPeers *peers; /* NULL until one is needed */
	int64 pages_from_memory;
	const char *refusal;
} BgvRepair;

extern bool bgv_repair(const BgvFinding *finding, const char *conninfo,
					   bool may_checkpoint, const char **detail);

/* For the two below. */
extern BgvPeers *bgv_repair_peers(BgvRepair *repair);
extern void bgv_repair_refuse(BgvRepair *repair, const char *format, ...)
	pg_attribute_printf(2, 3);
extern bool bgv_repair_hold(BgvRepair *repair, BgvWork work, void *argument);
extern void bgv_repair_read(const BgvRepair *repair, BlockNumber first,
							int count, BgvWitness *witness, BgvBadPage *pages);
extern void bgv_repair_write_out(BgvRepair *repair, BlockNumber first,
								 int count);

/* primary.c */
extern void bgv_repair_on_primary(BgvRepair *repair);

/* standby.c */
extern void bgv_repair_on_standby(BgvRepair *repair);

#endif
