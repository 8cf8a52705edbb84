/*
 * truncation.h
 *	  Could vacuum have removed data that a pass saw?
 */
#ifndef BGV_TRUNCATION_H
#define BGV_TRUNCATION_H

#include "page/fingerprint.h"
#include "page/rules.h"
#include "state/finding.h"

typedef struct BgvProof
{
	const char *reason; /* NULL if nothing proves a loss */
	BgvSeverity severity;
} BgvProof;

extern bool bgv_read_map_page(const BgvFork *heap, BlockNumber heap_block,
							  char *page);
extern BgvProof bgv_rule_out_truncation(const BgvFork *fork,
										const BgvRules *rules,
										BlockNumber block,
										XLogRecPtr seen_after,
										TransactionId horizon);
extern TransactionId bgv_witness_horizon(const BgvWitness *witness);
extern BgvProof bgv_witness_proves_loss(const BgvWitness *witness,
										const BgvFork *fork,
										const BgvRules *rules,
										BlockNumber block);

#endif
