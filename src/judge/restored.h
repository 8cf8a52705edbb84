/*
 * restored.h
 *	  Is a block of a finding back as it was?
 */
#ifndef BGV_RESTORED_H
#define BGV_RESTORED_H

#include "state/finding.h"
#include "sweep/confirm.h"

extern bool bgv_damage_stayed_out(const BgvFinding *finding);
extern bool bgv_only_redo_has_written(const BgvFinding *finding);
extern bool bgv_page_is_back(const BgvFinding *finding, const BgvRules *rules,
							 const BgvWitness *witness, const char *page,
							 BlockNumber block);

#endif
