"""The flags with which the studies of Duan et al. choose their data."""

from pathlib import Path

from ml_collections import ConfigDict

from evjax import UserError
from evjax.studies import Round, Study, draw_rounds, load_study
from experiments.common.command_line import Arguments, Parser
from experiments.datasets import archives


def study_parser(description: str | None) -> Parser:
    """A parser with these flags, whose default config is the paper's."""
    parser = Parser(description, "amkl", publishes=True)
    parser.add_argument("--source", help="a labelled set: videos or ready features")
    parser.add_argument("--target", help="another, to split into labelled and test videos")
    parser.add_argument("--archive", type=Path, help="instead: the distance_matrix.zip of Duan et al., or its folder")
    parser.add_argument("--kodak", type=Path, help="instead: the folder of kodak_distances.npz and kodak_splits.npz")
    parser.add_argument("--shots", type=int, default=3, help="labelled target videos for each event")
    parser.add_argument("--rounds", type=int, default=5, help="random splits")
    return parser


def load_rounds(args: Arguments, config: ConfigDict) -> tuple[Study, list[Round]]:
    """The study that the flags name, with its official rounds or else random ones."""
    if args.archive:
        return archives.duan_archive(args.archive)
    if args.kodak:
        return archives.kodak(args.kodak)
    if not (args.source and args.target):
        raise UserError("give --source and --target, or --archive, or --kodak")
    study = load_study(args.target, args.source, config=config)
    return study, draw_rounds(study, args.shots, args.rounds, config.seed)
