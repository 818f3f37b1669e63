"""Small data sets in the official layouts, with known labels."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
from PIL import Image
from samples import head, scene
from scipy.spatial.transform import Rotation

from hpe_jax import load_model

BIWI_TO_COLOUR = Rotation.from_euler("y", 2, degrees=True).as_matrix()


def matrix(angles):
    return Rotation.from_euler("XYZ", np.multiply(angles, [-1, 1, 1]), degrees=True).as_matrix()


def angles_of(index):
    return np.array([5.0, 10.0, -4.0]) * (index % 7 - 2)


def points_of(index):
    return 22 * load_model().mean_face.points @ matrix(angles_of(index)).T + [60, 64, 0]


def encoded(image=None, kind="JPEG", **options):
    Image.fromarray(head(60) if image is None else image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        scipy.io.savemat(path, content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def pose_para(angles):
    return np.r_[np.radians(angles), 0, 0, 0, 1][None]


def write_aflw2000(folder):
    for index, angles in enumerate([*map(angles_of, range(4)), (0, 95, 0), (370, 0, 0)]):
        write(folder / f"image{index:05}.jpg", encoded())
        labels = {"Pose_Para": pose_para(angles), "pt3d_68": (points_of(index) * [1, 1, -1]).T}
        write(folder / f"image{index:05}.mat", labels)


def write_300w_lp(folder):
    for index in range(6):
        name = f"AFW_{index // 2}_1_{index % 2}"
        for part in ("AFW", "AFW_Flip"):
            write(folder / part / f"{name}.jpg", encoded())
            write(
                folder / part / f"{name}.mat",
                {"Pose_Para": pose_para(angles_of(index)), "pt2d": np.zeros((2, 68))},
            )
        write(folder / "landmarks/AFW" / f"{name}_pts.mat", {"pts_3d": points_of(index)[:, :2]})


def pts_text(index):
    return (
        "version: 1\nn_points:  68\n{\n"
        + "".join(f"{x + 1} {y + 1}\n" for x, y, _ in points_of(index))
        + "}\n"
    )


def write_300w(folder):
    for index, name in enumerate(["afw/1_1", "helen/trainset/2_1", "helen/testset/3_1", "ibug/image_4 _01"]):
        write(folder / f"{name}.jpg", encoded())
        write(folder / f"{name}.pts", pts_text(index))


def write_biwi(folder, sequences=("01", "02", "03", "21")):
    """The second frame of each sequence shows no face."""

    def lines(rows):
        return "".join(" ".join(map(str, row)) + " \n" for row in rows) + "\n"

    camera = lines([[300, 0, 160], [0, 300, 120], [0, 0, 1]]) + lines([[0] * 4])
    for sequence in sequences:
        write(
            folder / sequence / "rgb.cal", camera + lines(BIWI_TO_COLOUR) + lines([[-26, 0, 0]]) + "320 240\n"
        )
        for index, image in enumerate([scene((head(60), 100, 60)), scene()]):
            stem = folder / sequence / f"frame_{index:05}"
            write(stem.with_name(f"{stem.name}_rgb.png"), encoded(image, "PNG"))
            write(
                stem.with_name(f"{stem.name}_pose.txt"),
                lines(matrix(angles_of(index))) + lines([[0, 0, 750]]),
            )


def face_rows(count):
    return [
        {
            "name": f"face-{index}",
            "image": encoded(kind="WEBP"),
            "rotation": matrix(angles_of(index)).ravel().tolist(),
            "landmarks": points_of(index).ravel().tolist(),
        }
        for index in range(count)
    ]


def write_parquet(folder, **splits):
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}.parquet")
    return folder


def csv_text(names):
    rows = (
        f"{name},31.5,35,89.25,91,{','.join(map(str, angles_of(i) + 0.125))}\n"
        for i, name in enumerate(names)
    )
    return "source,x0,y0,x1,y1,pitch_deg,yaw_deg,roll_deg\n" + "".join(rows)


def write_all(root):
    write_aflw2000(root / "AFLW2000")
    write_300w_lp(root / "300W_LP")
    write_300w(root / "300-W")
    write_biwi(root / "hpdb")
    write_parquet(root / "faces", train=face_rows(10), validation=face_rows(3))
    photo = {"image": encoded(scene((head(60), 100, 60))), "boxes": [[131, 95, 189, 151]], "ignore": []}
    write_parquet(root / "scenes", train=[photo] * 2, validation=[photo])
    write(root / "labels.csv", csv_text(f"AFLW2000/image{index:05}.jpg" for index in range(4)))
    write_parquet(root / "hard-faces", train=face_rows(4), validation=face_rows(2))
    write_parquet(root / "no-faces", train=[photo | {"image": encoded(scene()), "boxes": []}])
    whole = [128, 62, 192, 152]
    write_parquet(root / "classrooms", train=[{"image": photo["image"], "head_boxes": [whole]}])
    heads = [{"image": photo["image"], "head_box": whole, "azimuth_deg": azimuth} for azimuth in (10.0, None)]
    write_parquet(root / "heads", train=heads)
    return root
