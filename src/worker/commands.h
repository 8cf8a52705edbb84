/*
 * commands.h
 *	  Reacts to users' commands.
 */
#ifndef BGV_COMMANDS_H
#define BGV_COMMANDS_H

#include "nodes/nodes.h"

extern void bgv_before_command(Node *statement);

#endif
