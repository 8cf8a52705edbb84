/*
 * evidence.h
 *	  The bytes of damaged pages, as they were first seen.
 */
#ifndef BGV_EVIDENCE_H
#define BGV_EVIDENCE_H

#include "shmem.h"
#include "state/finding.h"

#define BGV_EVIDENCE_PER_FINDING 16

typedef struct BgvEvidence
{
	int64 finding_id;
	BlockNumber block;
} BgvEvidence;

extern const BgvSharedArea bgv_evidence_area;

extern void bgv_evidence_keep(int64 finding_id, BlockNumber block,
							  const char *page);
extern BgvEvidence *bgv_evidence_list(int *count);
extern bool bgv_evidence_read(const BgvEvidence *evidence, char *page);
extern void bgv_evidence_seal_all(void);
extern void bgv_evidence_prune(void);
extern void bgv_evidence_discard_all(void);

#endif
